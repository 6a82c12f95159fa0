# Digit Recognizer: the small convolutional network. --model.tta true also averages predictions over several views.
#   leaflight fit DATA --config examples/digits.yaml --out RUN
model:
  class_path: leaflight.datasets.DigitsClassifier
data:
  class_path: leaflight.datasets.DigitsDataModule
