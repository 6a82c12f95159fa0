# The Dogs vs. Cats notebook's trial 1: tanh units.
#   leaflight fit DATA --config examples/notebooks/dogs_vs_cats_trial_1.yaml --out RUN
model:
  class_path: leaflight.datasets.DogsVsCatsClassifier
  init_args:
    backbone: mlp
    backbone_options:
      widths: [125, 50, 50]
      activation: tanh
      initialisation: xavier
    monitor: val_accuracy
    bfloat16: false
data:
  class_path: leaflight.datasets.DogsVsCatsDataModule
  init_args:
    image_size: 150
    val_share: 0.2
    test_share: 0.2
    batch_size: 64
    augment: none
optimizer:
  class_path: torch.optim.SGD
  init_args:
    lr: 0.01
trainer:
  max_epochs: 200
