import pytest
import torch
from torch import nn

from leaflight import ImageClassifier, LeaflightError

DIGITS = [str(digit) for digit in range(10)]


def build(backbone, size, **options):
    return ImageClassifier("multiclass", DIGITS, backbone, image_size=size, backbone_options=options)


def layers(model, kind):
    return [module for module in model.modules() if isinstance(module, kind)]


def test_mlp_is_the_digit_notebooks_network():
    model = build("mlp", 28, widths=[100], activation="sigmoid", grey=True)
    hidden, output = layers(model, nn.Linear)
    grey = torch.randint(0, 256, (5, 1, 28, 28), dtype=torch.uint8)
    expected = torch.sigmoid(grey.flatten(1) / 255 @ hidden.weight.T) @ output.weight.T
    assert hidden.weight.shape == (100, 784)
    torch.testing.assert_close(model.eval()(grey.expand(5, 3, 28, 28)), expected)


@pytest.mark.parametrize(
    ("name", "variance"),
    [
        ("xavier", lambda outputs, inputs: 2 / (inputs + outputs)),
        ("he", lambda outputs, inputs: 2 / inputs),
        ("lecun", lambda outputs, inputs: 1 / inputs),
    ],
)
def test_initialisation_reaches_every_layer(name, variance):
    torch.manual_seed(0)
    for layer in layers(build("mlp", 8, widths=[500, 300], initialisation=name), nn.Linear):
        assert layer.weight.var().item() == pytest.approx(variance(*layer.weight.shape), rel=0.1)
        assert not layer.bias.any()


def test_dropout_acts_in_training_only():
    model, images = build("mlp", 8, dropout=0.5), torch.rand(4, 3, 8, 8)
    assert not torch.equal(model.train()(images), model(images))
    assert torch.equal(model.eval()(images), model(images))


def test_mlp_without_hidden_layers_is_a_linear_model():
    assert [layer.weight.shape for layer in layers(build("mlp", 8, widths=[]), nn.Linear)] == [(10, 192)]


def test_notebook_cnn_has_the_notebooks_layers():
    model = build("notebook_cnn", 100)
    convolutions = [(layer.out_channels, layer.kernel_size[0]) for layer in layers(model, nn.Conv2d)]
    assert convolutions == [(32, 5), (128, 5), (32, 3), (128, 3), (128, 5), (512, 5), (128, 3), (512, 3)]
    dense = [tuple(layer.weight.shape) for layer in layers(model, nn.Linear)]
    assert dense == [(300, 2 * 2 * 512), (200, 300), (100, 200), (10, 100)]
    assert not any(norm.weight.requires_grad for norm in layers(model, nn.BatchNorm2d))


@pytest.mark.parametrize(
    ("backbone", "options", "message"),
    [
        ("mlp", {"widths": 100}, "list of positive whole numbers"),
        ("mlp", {"widths": [10, 0]}, "list of positive whole numbers"),
        ("mlp", {"activation": "swish"}, "relu, tanh"),
        ("mlp", {"initialisation": "zeros"}, "xavier, he"),
        ("mlp", {"dropout": 1}, "dropout"),
        ("notebook_cnn", {}, "81 pixels or more, not 80"),
    ],
)
def test_unsuitable_options_are_refused(backbone, options, message):
    with pytest.raises(LeaflightError, match=message):
        build(backbone, 80, **options)
