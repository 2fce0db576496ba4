"""A weighted mean of families' models, with weights chosen on held-out predictions."""

from typing import Annotated

import numpy as np
from pydantic import Field

from emberfit.features.frame import Frame
from emberfit.features.stored import Stored
from emberfit.models.boosted import Boosted
from emberfit.models.linear import Linear
from emberfit.models.regressor import Regressor
from emberfit.models.tree.model import Trees
from emberfit.models.wear import Wear

AnyRegressor = Annotated[Linear | Trees | Boosted | Wear, Field(discriminator="kind")]

MIN_WEIGHT = 0.05
MIN_GAIN = 0.005
"""A blend must lower the best single family's RMSE by this share to be worth its size."""


class Bounds(Stored):
    """The range of the label, where it has one: a remaining life lies between 0 and the cap."""

    low: float = -np.inf
    high: float = np.inf

    def clip(self, values: np.ndarray) -> np.ndarray:
        return np.clip(values, self.low, self.high)


class Blend(Stored):
    models: dict[str, AnyRegressor]
    weights: dict[str, float]
    bounds: Bounds

    def predict(self, frame: Frame) -> np.ndarray:
        partitions = (
            w * self.bounds.clip(self.models[f].predict(frame)) for f, w in self.weights.items()
        )
        return self.bounds.clip(sum(partitions, np.zeros(len(frame.values))))

    def importance(self) -> dict[str, float]:
        """Shares that add up to 1, largest first."""
        shares: dict[str, float] = {}
        for family, weight in self.weights.items():
            model: Regressor = self.models[family]
            total = sum(model.importance.values())
            for name, value in model.importance.items():
                if value:
                    shares[name] = shares.get(name, 0) + weight * value / total
        total = sum(shares.values())
        return {name: shares[name] / total for name in sorted(shares, key=lambda n: -shares[n])}


def choose_weights(residuals: np.ndarray, blend: bool) -> np.ndarray:
    """Weights for the columns of held-out residuals: at least 0, and 1 in all."""
    errors = np.sqrt((residuals**2).mean(axis=0))
    single = np.eye(len(errors))[np.argmin(errors)]
    if not (blend and errors.min() > 0):
        return single
    weights = _convex_fit(residuals / errors.min(), np.ones(len(errors), bool))
    weights = _convex_fit(residuals / errors.min(), weights >= min(MIN_WEIGHT, weights.max()))
    gain = 1 - np.sqrt(np.mean((residuals @ weights) ** 2)) / errors.min()
    return weights if gain >= MIN_GAIN else single


def _convex_fit(residuals: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Minimising ‖R·u‖² + (Σu − 1)² over u ≥ 0 gives the answer up to its scale."""
    from scipy.optimize import nnls

    system = np.vstack([residuals[:, allowed] / np.sqrt(len(residuals)), np.ones(allowed.sum())])
    weights = np.zeros(len(allowed))
    weights[allowed], _ = nnls(system, np.append(np.zeros(len(residuals)), 1))
    return weights / weights.sum()
