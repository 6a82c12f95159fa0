# The Plant Pathology notebook's DenseNet121 at 224 pixels, augmented and with SMOTE.
#   leaflight fit DATA --config examples/notebooks/leaves_densenet121_augmented_smote.yaml --out RUN
model:
  class_path: leaflight.datasets.PlantPathology2020Classifier
  init_args:
    backbone: densenet121
    monitor: val_log_loss
data:
  class_path: leaflight.datasets.PlantPathology2020DataModule
  init_args:
    image_size: 224
    test_share: 0.1  # The validation rows stop training, so other rows give the final score.
    batch_size: 24
    augment: notebook
    sampler: smote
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
