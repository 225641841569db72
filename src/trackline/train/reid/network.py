"""The wide residual network of Wojke and Bewley, "Deep Cosine Metric Learning for Person Re-identification" (2018)."""

from torch import Tensor, nn

WIDTH = 128
_DROPOUT = 0.4


def _convolution(inputs: int, outputs: int, stride: int = 1, *, bias: bool = False) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=bias)


def _activation(channels: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(channels), nn.ELU(inplace=True)]


class _Block(nn.Module):
    """A pre-activation residual block. One that widens also halves the picture."""

    def __init__(self, inputs: int, outputs: int, *, first: bool = False) -> None:
        super().__init__()
        stride = outputs // inputs
        self.residual = nn.Sequential(
            *([] if first else _activation(inputs)),
            _convolution(inputs, outputs, stride),
            *_activation(outputs),
            nn.Dropout(_DROPOUT),
            _convolution(outputs, outputs, bias=True),
        )
        self.shortcut = nn.Identity() if stride == 1 else nn.Conv2d(inputs, outputs, 1, stride, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        total: Tensor = self.shortcut(features) + self.residual(features)
        return total


def wide_residual_network() -> nn.Sequential:
    """From (N, 3, 128, 64) pictures to (N, 128) features, not yet of unit length. It has 2.8 million parameters."""
    # The weights start as PyTorch sets them: from the paper's deviation of 0.001, short trainings reach a lower mAP.
    return nn.Sequential(
        _convolution(3, 32),
        *_activation(32),
        _convolution(32, 32),
        *_activation(32),
        nn.MaxPool2d(3, 2, padding=1),
        _Block(32, 32, first=True),
        _Block(32, 32),
        _Block(32, 64),
        _Block(64, 64),
        _Block(64, 128),
        _Block(128, 128),
        nn.Flatten(),
        nn.Dropout(_DROPOUT),
        nn.Linear(128 * 16 * 8, WIDTH, bias=False),
        nn.BatchNorm1d(WIDTH),
        nn.ELU(),
    )


class UnitLength(nn.Module):
    """The last layer of the exported network."""

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.normalize(features)
