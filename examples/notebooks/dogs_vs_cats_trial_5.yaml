# The Dogs vs. Cats notebook's trial 5: L2, with Adam.
#   leaflight fit DATA --config examples/notebooks/dogs_vs_cats_trial_5.yaml --out RUN
model:
  class_path: leaflight.datasets.DogsVsCatsClassifier
  init_args:
    backbone: mlp
    backbone_options:
      widths: [125, 50, 50]
      activation: relu
      initialisation: xavier
    l2: 0.01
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
  class_path: torch.optim.Adam
  init_args:
    lr: 0.001
trainer:
  max_epochs: 300
