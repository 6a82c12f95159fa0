# Dogs vs. Cats: the pretrained default. --model.tta true also averages predictions over several views.
#   leaflight fit DATA --config examples/dogs_vs_cats.yaml --out RUN
model:
  class_path: leaflight.datasets.DogsVsCatsClassifier
data:
  class_path: leaflight.datasets.DogsVsCatsDataModule
