import numpy as np
import pytest
import torch
from timm.loss import AsymmetricLossMultiLabel
from torch import nn
from torch.nn import functional as F
from torchvision.ops import sigmoid_focal_loss

from leaflight import LeaflightError, Recipe
from leaflight.labels import LabelSpace
from leaflight.models.callbacks.regularisation import L2Penalty
from leaflight.models.losses import Loss

BINARY = LabelSpace("binary", ("a", "b"))
MULTICLASS = LabelSpace("multiclass", ("a", "b", "c"))
MULTILABEL = LabelSpace("multilabel", ("a", "b", "c"))


def sample(labels):
    torch.manual_seed(0)
    logits = 3 * torch.randn(12, len(labels.classes))
    return logits, torch.arange(12) % len(labels.classes) if labels.exclusive else (torch.rand(12, 3) < 0.4).float()


@pytest.mark.parametrize("labels", [BINARY, MULTICLASS])
@pytest.mark.parametrize("smoothing", [0.0, 0.2])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("mixed", [False, True])
def test_cross_entropy_equals_torch(labels, smoothing, weighted, mixed):
    logits, targets = sample(labels)
    targets = torch.rand_like(logits).softmax(dim=1) if mixed else targets
    weights = [0.5, 4.0, 2.0][: len(labels.classes)] if weighted else None
    weight = torch.tensor(weights) if weighted else None
    expected = F.cross_entropy(logits, targets, weight, label_smoothing=smoothing, reduction="sum") / len(logits)
    torch.testing.assert_close(Loss(labels, "cross_entropy", smoothing, weights)(logits, targets), expected)


@pytest.mark.parametrize("smoothing", [0.0, 0.2])
@pytest.mark.parametrize("weights", [[1.0, 1.0, 1.0], [0.5, 4.0, 2.0]])
@pytest.mark.parametrize("mixed", [False, True])
def test_multilabel_cross_entropy_equals_torch(smoothing, weights, mixed):
    logits, targets = sample(MULTILABEL)
    targets = torch.rand_like(logits) if mixed else targets
    smoothed = targets * (1 - smoothing) + smoothing / 2
    expected = F.binary_cross_entropy_with_logits(logits, smoothed, pos_weight=torch.tensor(weights))
    torch.testing.assert_close(Loss(MULTILABEL, "cross_entropy", smoothing, weights)(logits, targets), expected)


def test_focal_loss_of_each_task():
    logits, targets = sample(MULTILABEL)
    expected = sigmoid_focal_loss(logits, targets, alpha=-1, reduction="mean")
    torch.testing.assert_close(Loss(MULTILABEL, "focal")(logits, targets), expected)

    logits, targets = sample(BINARY)
    expected = sigmoid_focal_loss(logits[:, 1] - logits[:, 0], targets.float(), alpha=-1, reduction="mean")
    torch.testing.assert_close(Loss(BINARY, "focal")(logits, targets), expected)

    loss = Loss(MULTICLASS, "focal")(torch.tensor([[0.2, 0.7, 0.1]]).log(), torch.tensor([0]))
    assert loss.item() == pytest.approx(-(0.8**2) * np.log(0.2))


def test_asymmetric_loss_equals_timm():
    logits, targets = sample(MULTILABEL)
    # As one long row, which timm sums.
    oracle = AsymmetricLossMultiLabel(gamma_neg=4, gamma_pos=0, clip=0.05)
    expected = oracle(logits.view(1, -1), targets.view(1, -1)) / logits.numel()
    torch.testing.assert_close(Loss(MULTILABEL, "asymmetric")(logits, targets), expected)


@pytest.mark.parametrize("name", ["cross_entropy", "focal", "asymmetric"])
def test_certain_logits_keep_finite_gradients(name):
    logits = torch.tensor([[200.0, -200.0, 0.0], [-200.0, 200.0, 0.0]], requires_grad=True)
    loss = Loss(MULTILABEL, name)(logits, torch.tensor([[1.0, 0.0, 1.0], [1.0, 0.0, 0.0]]))
    loss.backward()
    assert loss.isfinite() and logits.grad.isfinite().all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("asymmetric",), "for multilabel tasks"),
        (("hinge",), "must be one of"),
        (("focal", 1.5), "label_smoothing"),
        (("focal", 0.0, [1.0, 2.0]), "2 class weights for 3 classes"),
        (("focal", 0.0, [1.0, -2.0, 1.0]), "negative"),
    ],
)
def test_unsuitable_losses_are_refused(arguments, message):
    with pytest.raises(LeaflightError, match=message):
        Loss(MULTICLASS, *arguments)


def test_l2_by_layer_spares_biases_and_norms():
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Linear(3, 1))
    for parameter in model.parameters():
        nn.init.constant_(parameter, 2.0)

    def added(strengths):
        for weight in model.parameters():
            weight.grad = torch.zeros_like(weight)
        L2Penalty(strengths).on_before_optimizer_step(None, model, None)
        return sum(weight.grad.sum().item() for weight in model.parameters())

    assert added(0.1) == pytest.approx(0.1 * 9 * 2)
    assert added([0.1, 0.01]) == pytest.approx((0.1 * 6 + 0.01 * 3) * 2)
    with pytest.raises(LeaflightError, match="3 numbers, but the model has 2 layers"):
        added([0.1, 0.1, 0.1])
    with pytest.raises(LeaflightError, match="0 or more"):
        Recipe(l2=-0.1)
