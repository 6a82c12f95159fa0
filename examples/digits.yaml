# Digit Recognizer: the small convolutional network, averaged over shifted views.
#   leaflight fit DATA --config examples/digits.yaml --out RUN
model:
  class_path: leaflight.datasets.DigitsClassifier
  init_args:
    tta: true
data:
  class_path: leaflight.datasets.DigitsDataModule
