# Three folds of a longer, unfrozen recipe, which predict as a calibrated ensemble.
#   leaflight fit DATA --config examples/plant_pathology_2021_folds.yaml --out RUN
folds: 3
model:
  class_path: leaflight.datasets.PlantPathology2021Classifier
  init_args:
    freeze: 0
    lr: 0.0003
    tta: true
    tune_thresholds: true
data:
  class_path: leaflight.datasets.PlantPathology2021DataModule
  init_args:
    image_size: 320
    upside_down: true
trainer:
  max_epochs: 8
