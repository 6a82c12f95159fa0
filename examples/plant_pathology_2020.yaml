# Plant Pathology 2020: the pretrained default. --model.tta true also averages predictions over several views.
#   leaflight fit DATA --config examples/plant_pathology_2020.yaml --out RUN
model:
  class_path: leaflight.datasets.PlantPathology2020Classifier
data:
  class_path: leaflight.datasets.PlantPathology2020DataModule
