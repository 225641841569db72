"""The ReID network of Wojke and Bewley, "Deep Cosine Metric Learning for Person Re-identification" (2018), and losses.

Each loss takes (N, E) features, (N,) identities, and (N, identities) `rivals`, which marks the identities known to
differ from each picture's own. In a labelled data set that is all the others. Among a video's tracks it is those seen
at the same time; the rest may be the same individual and are not pushed away.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, one_hot, softplus

WIDTH = 128
_DROPOUT = 0.4
_FAR = 1e4
"""Stands for infinity, whose gradient would be NaN."""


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


def _classify(logits: Tensor, identity: Tensor, rivals: Tensor) -> Tensor:
    return cross_entropy(logits.masked_fill(~rivals & (one_hot(identity, logits.shape[1]) == 0), -_FAR), identity)


class CosineSoftmax(nn.Module):
    """Cross-entropy of ``softplus(theta) * cosine`` to one direction per identity, plus ``0.1 * theta**2 / 2``."""

    def __init__(self, identities: int, width: int) -> None:
        super().__init__()
        self.directions = nn.Parameter(1e-3 * torch.randn(identities, width))
        self.theta = nn.Parameter(torch.zeros(()))

    def forward(self, features: Tensor, identity: Tensor, rivals: Tensor) -> Tensor:
        logits = softplus(self.theta) * normalize(features) @ normalize(self.directions).T
        return _classify(logits, identity, rivals) + 0.05 * self.theta**2


class Softmax(nn.Module):
    """Cross-entropy of an ordinary linear classifier on the features before they are scaled to unit length."""

    def __init__(self, identities: int, width: int) -> None:
        super().__init__()
        self.classifier = nn.Linear(width, identities)

    def forward(self, features: Tensor, identity: Tensor, rivals: Tensor) -> Tensor:
        return _classify(self.classifier(features), identity, rivals)


class Triplet(nn.Module):
    """Batch-hard: the mean softplus of the farthest positive's distance less the nearest negative's."""

    def forward(self, features: Tensor, identity: Tensor, rivals: Tensor) -> Tensor:
        unit = normalize(features)
        distance = (2 - 2 * unit @ unit.T).clamp(min=1e-12).sqrt()
        positive = distance.masked_fill(identity[:, None] != identity, 0).amax(dim=1)
        negative = distance.masked_fill(~rivals[:, identity], _FAR).amin(dim=1)
        return softplus(positive - negative).mean()


class Magnet(nn.Module):
    """The mean of ``max(0, e_own + 1 + log(sum(exp(-e_rival))))``.

    Each e is a squared distance to an identity's mean in the batch, over twice the batch's variance about those means.
    """

    def forward(self, features: Tensor, identity: Tensor, rivals: Tensor) -> Tensor:
        unit = normalize(features)
        present, place = identity.unique(return_inverse=True)  # type: ignore[no-untyped-call, unused-ignore]
        member = one_hot(place).to(unit.dtype)
        means = member.T @ unit / member.sum(dim=0)[:, None]
        squared = (unit[:, None] - means).square().sum(dim=2)
        own = (squared * member).sum(dim=1)
        scale = (2 * own.sum() / (len(unit) - 1)).clamp(min=1e-8)
        others = (-squared / scale).masked_fill(~rivals[:, present], -1e12).logsumexp(dim=1)
        loss: Tensor = (own / scale + 1 + others).clamp(min=0).mean()
        return loss


def make_loss(name: str, identities: int, width: int) -> nn.Module:
    """The loss called `name`, with fresh parameters if it has any."""
    if name in ("triplet", "magnet"):
        return Triplet() if name == "triplet" else Magnet()
    return CosineSoftmax(identities, width) if name == "cosine-softmax" else Softmax(identities, width)
