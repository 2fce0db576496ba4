"""A weighted mean of families' models, with weights chosen on held-out predictions."""

from collections import defaultdict
from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field

from emberfit.features.frame import Frame
from emberfit.features.stored import Stored
from emberfit.features.target import Bounds
from emberfit.models.additive import Additive
from emberfit.models.boosted import Boosted
from emberfit.models.kernel_ridge import KernelRidge
from emberfit.models.linear import Linear
from emberfit.models.tree.model import Trees
from emberfit.models.wear import Wear

AnyRegressor = Annotated[
    Linear | Additive | Trees | Boosted | KernelRidge | Wear, Field(discriminator="kind")
]

SHARES = 20
"""Weights are whole numbers of these."""

LossOf = Callable[[np.ndarray], float]
"""The held-out loss of the blend with these weights."""


class Blend(Stored):
    models: dict[str, AnyRegressor]
    weights: dict[str, float]
    bounds: Bounds

    @property
    def reads_lives(self) -> bool:
        """Whether a member needs each row's earlier ones, and not only its features."""
        return any(isinstance(model, Wear) for model in self.models.values())

    def predict(self, frame: Frame) -> np.ndarray:
        clip = self.bounds.clip
        parts = (w * clip(self.models[f].predict(frame)) for f, w in self.weights.items())
        return clip(sum(parts, np.zeros(len(frame.values))))

    def importance(self) -> dict[str, float]:
        """By feature, as the members judge it: shares that add up to 1, largest first."""
        shares: dict[str, float] = defaultdict(float)
        for family, weight in self.weights.items():
            for name, share in self.models[family].shares().items():
                shares[name] += weight * share
        total = sum(shares.values())
        return {name: shares[name] / total for name in sorted(shares, key=lambda n: -shares[n])}


def choose_weights(loss_of: LossOf, members: int, least_gain: float) -> np.ndarray:
    """Weights of at least 0, and 1 in all. Each member lowers the loss by `least_gain` or more."""
    kept = list(range(members))
    weights = _best_shares(loss_of, members, kept)
    while len(kept := np.flatnonzero(weights).tolist()) > 1:
        fewer = (_best_shares(loss_of, members, [m for m in kept if m != out]) for out in kept)
        if loss_of(pruned := min(fewer, key=loss_of)) > loss_of(weights) + least_gain:
            break
        weights = pruned
    return weights


def _best_shares(loss_of: LossOf, members: int, allowed: list[int]) -> np.ndarray:
    """Each share goes to the member that does most with it (Caruana and others, 2004)."""
    choices, shares, path = np.eye(members)[allowed], np.zeros(members), []
    for given in range(1, (SHARES if len(allowed) > 1 else 1) + 1):
        path.append(min((shares + choices) / given, key=loss_of))
        shares = np.round(path[-1] * given)
    return min(path, key=loss_of)
