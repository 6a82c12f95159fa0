# Three folds of the default recipe, which predict as a calibrated ensemble.
#   leaflight fit DATA --config examples/plant_pathology_2021_folds.yaml --out RUN
folds: 3
model:
  class_path: leaflight.datasets.PlantPathology2021Classifier
data:
  class_path: leaflight.datasets.PlantPathology2021DataModule
trainer:
  max_epochs: 4
