"""Linear layers over feature maps or tokens, run as 1 x 1 convolutions where a CPU is faster at those."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# In bfloat16 only narrow layers gain: a matrix product spends most of their time in copying the bias.
MOST_BFLOAT16_WIDTH = 192


class PointwiseLinear(nn.Linear):
    """The same weights and results as `nn.Linear`."""

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in (3, 4) or input.device.type != "cpu" or torch.compiler.is_compiling():
            return super().forward(input)
        is_bfloat16 = torch.is_autocast_enabled("cpu")
        if is_bfloat16 and (input.ndim == 3 or min(self.weight.shape) > MOST_BFLOAT16_WIDTH):
            return super().forward(input)
        maps = input[:, None] if input.ndim == 3 else input
        output = F.conv2d(maps.permute(0, 3, 1, 2), self.weight[:, :, None, None], self.bias).permute(0, 2, 3, 1)
        return output[:, 0] if input.ndim == 3 else output


def use_pointwise(network: nn.Module) -> None:
    """Give a network that was just made `PointwiseLinear` layers, with the same weights, for its linear ones."""
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if type(layer) is nn.Linear:
                pointwise = PointwiseLinear(layer.in_features, layer.out_features, bias=False, device="meta")
                pointwise.weight, pointwise.bias = layer.weight, layer.bias
                setattr(parent, name, pointwise)
