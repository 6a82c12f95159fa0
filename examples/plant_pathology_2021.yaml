# Plant Pathology 2021: the pretrained default, averaged over four flips.
#   leaflight fit DATA --config examples/plant_pathology_2021.yaml --out RUN
model:
  class_path: leaflight.datasets.PlantPathology2021Classifier
  init_args:
    tta: true
data:
  class_path: leaflight.datasets.PlantPathology2021DataModule
