# Plant Pathology 2020: the pretrained default, averaged over four flips.
#   leaflight fit DATA --config examples/plant_pathology_2020.yaml --out RUN
model:
  class_path: leaflight.datasets.PlantPathology2020Classifier
  init_args:
    tta: true
data:
  class_path: leaflight.datasets.PlantPathology2020DataModule
