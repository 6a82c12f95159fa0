# Plant Pathology 2021: the pretrained default. --model.tta true also averages predictions over several views.
#   leaflight fit DATA --config examples/plant_pathology_2021.yaml --out RUN
model:
  class_path: leaflight.datasets.PlantPathology2021Classifier
data:
  class_path: leaflight.datasets.PlantPathology2021DataModule
