# Dogs vs. Cats: the pretrained default, averaged over each photo and its mirror image.
#   leaflight fit DATA --config examples/dogs_vs_cats.yaml --out RUN
model:
  class_path: leaflight.datasets.DogsVsCatsClassifier
  init_args:
    tta: true
data:
  class_path: leaflight.datasets.DogsVsCatsDataModule
