"""A weighted mean of families' models, with weights chosen on held-out predictions."""

from collections import defaultdict
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from emberfit.features.frame import Frame
from emberfit.features.moments import ratio
from emberfit.features.stored import Stored
from emberfit.models.boosted import Boosted
from emberfit.models.linear import Linear
from emberfit.models.tree.model import Trees
from emberfit.models.wear import Wear
from emberfit.spec.regression import RegressionSpec

AnyRegressor = Annotated[Linear | Trees | Boosted | Wear, Field(discriminator="kind")]

MIN_WEIGHT = 0.05
MIN_GAIN = 0.005
"""A blend must lower the best single family's RMSE by this share to be worth its size."""


class Bounds(Stored):
    """The range of the label, where it has one: a remaining life lies between 0 and the cap."""

    low: float = -np.inf
    high: float = np.inf

    @classmethod
    def of(cls, spec: RegressionSpec) -> Self:
        return cls(low=0, high=spec.cap or np.inf) if spec.data.life else cls()

    def clip(self, values: np.ndarray) -> np.ndarray:
        return np.clip(values, self.low, self.high)


class Blend(Stored):
    models: dict[str, AnyRegressor]
    weights: dict[str, float]
    bounds: Bounds

    def predict(self, frame: Frame) -> np.ndarray:
        clip = self.bounds.clip
        parts = (w * clip(self.models[f].predict(frame)) for f, w in self.weights.items())
        return clip(sum(parts, np.zeros(len(frame.values))))

    def importance(self) -> dict[str, float]:
        """Shares that add up to 1, largest first."""
        shares: dict[str, float] = defaultdict(float)
        for family, weight in self.weights.items():
            own = self.models[family].importance
            total = sum(own.values())
            for name in filter(own.get, own):
                shares[name] += weight * own[name] / total
        total = sum(shares.values())
        return {name: shares[name] / total for name in sorted(shares, key=lambda n: -shares[n])}


def choose_weights(residuals: np.ndarray, blend: bool) -> np.ndarray:
    """Weights for the columns of held-out residuals: at least 0, and 1 in all."""
    products = residuals.T @ residuals
    errors = products.diagonal()
    single = np.eye(len(errors))[np.argmin(errors)]
    if not (blend and errors.min() > 0):
        return single
    products = products / errors.min()
    weights = _convex_fit(products)
    kept = weights >= min(MIN_WEIGHT, weights.max())
    weights[~kept], weights[kept] = 0, _convex_fit(products[np.ix_(kept, kept)])
    return weights if weights @ products @ weights <= (1 - MIN_GAIN) ** 2 else single


def _convex_fit(products: np.ndarray) -> np.ndarray:
    """From the best family, keep moving weight between the two for which that gains most."""
    errors = products.diagonal()
    weights = np.eye(len(errors))[np.argmin(errors)]
    curvature = errors[:, None] + errors - 2 * products
    for _ in range(1000):
        slope = np.subtract.outer(products @ weights, products @ weights)
        step = np.clip(ratio(slope, curvature), 0, weights[:, None])
        gain = np.nan_to_num(step * (2 * slope - step * curvature))
        giver, taker = divmod(int(gain.argmax()), len(errors))
        if gain[giver, taker] < 1e-16:
            break
        weights[[giver, taker]] += -step[giver, taker], step[giver, taker]
    return weights
