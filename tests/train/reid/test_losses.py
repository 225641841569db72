"""Each loss against a value worked out by hand."""

from math import exp, log, sqrt

import pytest

torch = pytest.importorskip("torch", reason="needs the train extra")

from trackline.train.reid.network import make_loss  # noqa: E402

# At unit length: east and north for identity 0, west and south for identity 1.
FEATURES = torch.tensor([[2.0, 0], [0, 3], [-1, 0], [0, -1]])
IDENTITY = torch.tensor([0, 0, 1, 1])
RIVALS = IDENTITY[:, None] != torch.arange(2)


def softplus(value):
    return log(1 + exp(value))


def test_cosine_softmax():
    loss = make_loss("cosine-softmax", 2, 2)
    loss.load_state_dict({"directions": torch.tensor([[5.0, 0], [-2, 0]]), "theta": torch.tensor(1.0)})
    # East and west have cosines 1 and -1; north and south 0 and 0.
    expected = (softplus(-2 * softplus(1)) + log(2)) / 2 + 0.1 / 2
    assert loss(FEATURES, IDENTITY, RIVALS).item() == pytest.approx(expected)


def test_softmax():
    loss = make_loss("softmax", 2, 2)
    loss.load_state_dict({"classifier.weight": torch.eye(2), "classifier.bias": torch.tensor([0.0, 1])})
    # The logits are (2, 1), (0, 4), (-1, 1) and (0, 0).
    expected = (softplus(-1) + softplus(4) + softplus(-2) + log(2)) / 4
    assert loss(FEATURES, IDENTITY, RIVALS).item() == pytest.approx(expected)


def test_triplet():
    features = torch.tensor([[1.0, 0], [1, 0], [0, 1], [-1, 0]])
    # Farthest positives 0, 0, root 2, root 2; nearest negatives root 2, root 2, root 2, 2.
    expected = (2 * softplus(-sqrt(2)) + softplus(0) + softplus(sqrt(2) - 2)) / 4
    assert make_loss("triplet", 2, 2)(features, IDENTITY, RIVALS).item() == pytest.approx(expected, rel=1e-5)


def test_magnet():
    features = torch.tensor([[1.0, 0], [0, 1], [0, 1], [-1, 0]])
    # The means are (0.5, 0.5) and (-0.5, 0.5), and each point's squared distance to its own is 0.5, so twice the
    # variance is 4/3. To the other mean it is 0.5 for the two norths, and 2.5 for east and west, whose hinge is shut.
    assert make_loss("magnet", 2, 2)(features, IDENTITY, RIVALS).item() == pytest.approx((1 + 1 + 0 + 0) / 4)
    features = torch.tensor([[1.0, 0], [-1, 0], [0, 1], [0, 1]])
    # Own distances 1, 1, 0, 0; the other mean's 2, 2, 1, 1.
    assert make_loss("magnet", 2, 2)(features, IDENTITY, RIVALS).item() == pytest.approx(1 - 1 / (4 / 3))


@pytest.mark.parametrize("name", ["cosine-softmax", "softmax", "triplet", "magnet"])
def test_identities_never_seen_together_are_not_pushed_apart(name):
    features = FEATURES.clone().requires_grad_()
    value = make_loss(name, 2, 2)(features, IDENTITY, torch.zeros_like(RIVALS))
    value.backward()
    assert value.item() == 0
    assert not features.grad.any()
