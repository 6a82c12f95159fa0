# The Plant Pathology notebook's fully connected network.
#   leaflight fit DATA --config examples/notebooks/leaves_mlp.yaml --out RUN
model:
  class_path: leaflight.datasets.PlantPathology2020Classifier
  init_args:
    backbone: mlp
    backbone_options:
      widths: [512, 256, 128, 64, 32, 16]
      dropout: 0.2
    monitor: val_log_loss
data:
  class_path: leaflight.datasets.PlantPathology2020DataModule
  init_args:
    image_size: 100
    batch_size: 128
    augment: none
optimizer:
  class_path: torch.optim.Adam
  init_args:
    lr: 0.001
trainer:
  max_epochs: 10
