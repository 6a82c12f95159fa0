import torch
from common import LABELS, PIXELS, QUIET, fit
from lightning import Trainer
from lightning.pytorch.plugins import TorchSyncBatchNorm
from lightning.pytorch.tuner import Tuner

from leaflight import ImageClassifier, ImageDataModule

torch.manual_seed(0)
trainer = fit(ImageClassifier(**LABELS, backbone="mlp"), epochs=2, precision="bf16-mixed", gradient_clip_val=1.0)
assert trainer.callback_metrics["val_accuracy"] == 1

# Lightning's own converter, there and back; only GPUs can train with it.
model = ImageClassifier(**LABELS, backbone="test_efficientnet", pretrained=False, bfloat16=False).eval()
expected, converter = model(PIXELS), TorchSyncBatchNorm()
assert any(type(module) is torch.nn.SyncBatchNorm for module in converter.apply(model).modules())
torch.testing.assert_close(model.eval()(PIXELS), expected)
torch.testing.assert_close(converter.revert(model).eval()(PIXELS), expected)

model, data = ImageClassifier(**LABELS), ImageDataModule("photos", batch_size=8)
trainer = Trainer(max_epochs=17, enable_checkpointing=False, **QUIET)
rate = Tuner(trainer).lr_find(model, datamodule=data).suggestion()
assert 1e-5 < rate < 0.1 and model.lr == rate, rate
trainer.fit(model, datamodule=data)
assert {group["initial_lr"] for group in trainer.optimizers[0].param_groups} == {rate}

model = ImageClassifier(**LABELS)
model.hparams.lr = 0.005
assert fit(model, epochs=1).optimizers[0].param_groups[0]["initial_lr"] == 0.005
