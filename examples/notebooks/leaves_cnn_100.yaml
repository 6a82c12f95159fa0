# The Plant Pathology notebook's CNN at 100 pixels.
#   leaflight fit DATA --config examples/notebooks/leaves_cnn_100.yaml --out RUN
model:
  class_path: leaflight.datasets.PlantPathology2020Classifier
  init_args:
    backbone: notebook_cnn
    # Keras's 0.0005 times the squared weights, on the eight convolutions alone.
    l2: [0.001, 0.001, 0.001, 0.001, 0.001, 0.001, 0.001, 0.001, 0, 0, 0, 0]
    monitor: val_log_loss
data:
  class_path: leaflight.datasets.PlantPathology2020DataModule
  init_args:
    image_size: 100
    test_share: 0.1  # The validation rows stop training, so other rows give the final score.
    batch_size: 24
    augment: none
optimizer:
  class_path: torch.optim.RMSprop
  init_args:
    lr: 0.001
    alpha: 0.9  # Keras's defaults.
    eps: 0.0000001
trainer:
  max_epochs: 250
  callbacks:
    - class_path: lightning.pytorch.callbacks.EarlyStopping
      init_args:
        monitor: val_loss
        patience: 20
lr_scheduler:
  class_path: lightning.pytorch.cli.ReduceLROnPlateau
  init_args:
    monitor: val_accuracy
    mode: max
    factor: 0.5
    patience: 9  # PyTorch acts one epoch after its patience ends: after 10, as in the notebook.
    min_lr: 0.000001
