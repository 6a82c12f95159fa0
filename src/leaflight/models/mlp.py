"""A fully connected network on raw pixels."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

from torch import Tensor, nn

from leaflight.errors import LeaflightError, some

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "gelu": nn.GELU,
}
INITIALISATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "xavier": nn.init.xavier_uniform_,
    "he": partial(nn.init.kaiming_normal_, nonlinearity="relu"),
    "lecun": partial(nn.init.kaiming_normal_, nonlinearity="linear"),
}


class MLP(nn.Module):
    """Hidden layers of any widths. The classifier adds the output layer.

    Args:
        image_size: The images' side.
        pretrained: Ignored: there are no such weights.
        widths: The units of each hidden layer. With none, the classifier is a logistic regression.
        activation: `relu`, `tanh`, `sigmoid` or `gelu`.
        dropout: The share of each hidden layer's units that a training step leaves out.
        initialisation: `xavier`, `he`, or `lecun` for a deviation of one over the root of a layer's inputs.
        grey: Average the three channels, so that a grey image gives one input for each pixel.
    """

    from_scratch = replayable = True
    mean, std = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)

    def __init__(
        self,
        *,
        image_size: int,
        pretrained: bool,
        widths: Sequence[int] = (256, 128),
        activation: str = "relu",
        dropout: float = 0.0,
        initialisation: str = "xavier",
        grey: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(widths, list | tuple) or not all(isinstance(width, int) and width > 0 for width in widths):
            raise LeaflightError(f"The widths of mlp must be a list of positive whole numbers, not {widths!r}.")
        if activation not in ACTIVATIONS:
            raise LeaflightError(f"The activation of mlp must be one of {some(ACTIVATIONS)}, not {activation!r}.")
        if initialisation not in INITIALISATIONS:
            raise LeaflightError(
                f"The initialisation of mlp must be one of {some(INITIALISATIONS)}, not {initialisation!r}."
            )
        if not 0 <= dropout < 1:
            raise LeaflightError(f"The dropout of mlp must be from 0 to below 1, not {dropout}.")
        self.grey, self.initialisation = grey, initialisation
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise([image_size**2 * (1 if grey else 3), *widths]):
            layer = nn.Linear(inputs, outputs)
            self.initialise_head(layer)
            self.layers.extend([layer, ACTIVATIONS[activation](), nn.Dropout(dropout)])

    def initialise_head(self, head: nn.Linear) -> None:
        """The output layer starts as the hidden ones do."""
        INITIALISATIONS[self.initialisation](head.weight)
        nn.init.zeros_(head.bias)

    def forward(self, images: Tensor) -> Tensor:
        # Images arrive channels-last, so in this order flattening copies nothing.
        pixels = images.permute(0, 2, 3, 1)
        if self.grey:
            pixels = (pixels[..., 0] + pixels[..., 1] + pixels[..., 2]) / 3  # Faster than a mean over so short an axis.
        return self.layers(pixels.flatten(1))
