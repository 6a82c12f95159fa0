# The Dogs vs. Cats notebook's trial 6: L2 by layer, at a lower rate.
#   leaflight fit DATA --config examples/notebooks/dogs_vs_cats_trial_6.yaml --out RUN
model:
  class_path: leaflight.datasets.DogsVsCatsClassifier
  init_args:
    backbone: mlp
    backbone_options:
      widths: [125, 50, 50]
      activation: relu
      initialisation: xavier
    l2: [0.01, 0.001, 0.0001, 0.00001]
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
    lr: 0.001
trainer:
  max_epochs: 200
