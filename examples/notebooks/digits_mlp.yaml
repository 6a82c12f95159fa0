# The Digit Recognizer notebook's network: 784 inputs, 100 sigmoid units, 10 outputs.
#   leaflight fit DATA --config examples/notebooks/digits_mlp.yaml --out RUN
model:
  class_path: leaflight.datasets.DigitsClassifier
  init_args:
    backbone: mlp
    backbone_options:
      widths: [100]
      activation: sigmoid
      initialisation: lecun
      grey: true
    centre_pixels: true
    l2: 0.0000078125  # The notebook's 0.001, which it divides by the batch size.
    bfloat16: false
data:
  class_path: leaflight.datasets.DigitsDataModule
  init_args:
    val_share: 0.09524  # 4,000 of 42,000 rows.
    batch_size: 128  # -1 trains on all rows at once.
    augment: none
optimizer:
  class_path: torch.optim.Adam
  init_args:
    lr: 0.001
trainer:
  max_epochs: 500
