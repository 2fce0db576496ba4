"""Least squares, ridge, lasso and elastic net, from moments.

As in MLlib, features and label are divided by their population deviations, and

    ½·mean((y − x·w)²) + λ·(α·‖w‖₁ + ½·(1 − α)·‖w‖²)

is minimised, with α = elasticNetParam and λ = regParam ÷ the label's deviation.
"""

import warnings
from collections.abc import Sequence
from functools import cache

import numpy as np

from emberfit.features.moments import Moments, ratio
from emberfit.models.cross_validation import CrossValidation, Params, Trial
from emberfit.models.linear import has_intercept, search_on_moments, second_moments

RIDGE_PENALTIES = np.logspace(-6, 1, 8)
LASSO_PENALTIES = np.logspace(-4, -0.5, 8)
"""Values of λ to try where regParam is unset."""


def fit(cv: CrossValidation, settings: Sequence[Params]) -> list[Trial]:
    scale = cv.label_deviation()
    explicit = [each for params in settings for each in _with_penalties(params, scale)]
    return search_on_moments(cv, explicit, solve)


def solve(moments: Moments, settings: Sequence[Params]) -> list[np.ndarray]:
    deviation = moments.deviation
    system = cache(lambda intercept: _System(moments, intercept))
    solutions = []
    for params in settings:
        penalty = params.get("regParam", 0) / (deviation[-1] or 1)
        weights = system(has_intercept(params)).solve(penalty, params.get("elasticNetParam", 0))
        solutions.append(ratio(weights * deviation[-1], deviation[:-1]))
    return solutions


def _with_penalties(params: Params, scale: float) -> list[Params]:
    if params.get("regParam", 0) is not None:
        return [params]
    penalties = LASSO_PENALTIES if params.get("elasticNetParam") else RIDGE_PENALTIES
    return [params | {"regParam": float(f"{scale * penalty:.2g}")} for penalty in penalties]


class _System:
    """The standardised normal equations, diagonalised once for all penalties."""

    def __init__(self, moments: Moments, intercept: bool) -> None:
        scales = np.outer(moments.deviation, moments.deviation)
        products = ratio(second_moments(moments, intercept), scales)
        values, vectors = np.linalg.eigh(products[:-1, :-1])
        # Directions at rounding level are exact collinearity: they take no weight.
        real = values > 1e-13 * len(values) * values[-1]
        self.values, self.vectors = values[real], vectors[:, real]
        self.target = self.vectors.T @ products[:-1, -1]

    def solve(self, penalty: float, l1_share: float) -> np.ndarray:
        ridge = self.vectors @ (self.target / (self.values + penalty))
        return (
            self._descend(penalty, l1_share, ridge) if penalty * l1_share and ridge.any() else ridge
        )

    def _descend(self, penalty: float, l1_share: float, start: np.ndarray) -> np.ndarray:
        """Coordinate descent on a few made-up rows that have the same normal equations."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import enet_path

        roots = np.sqrt(self.values * len(self.values))
        rows, labels = (self.vectors * roots).T, self.target * roots / self.values
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            _, path, _ = enet_path(
                np.asfortranarray(rows),
                labels,
                l1_ratio=l1_share,
                alphas=[penalty],
                coef_init=start,
                precompute=False,
                check_input=False,
                tol=1e-10,
                max_iter=2000,
            )
        return path[:, 0]
