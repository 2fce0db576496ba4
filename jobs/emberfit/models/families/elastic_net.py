"""Least squares, ridge, lasso and elastic net, from moments.

As in MLlib, features and label are divided by their population deviations, and

    ½·mean((y − x·w)²) + λ·(α·‖w‖₁ + ½·(1 − α)·‖w‖²)

is minimised, with α = elasticNetParam and λ = regParam ÷ the label's deviation.
"""

import warnings
from collections.abc import Sequence
from functools import cache, cached_property
from threading import Lock

import numpy as np

from emberfit.features.moments import Moments, ratio
from emberfit.models.cross_validation import CrossValidation, Params, Trial
from emberfit.models.linear import has_intercept, search_on_moments, second_moments

RIDGE_PENALTIES = np.logspace(-6, 1, 8)
LASSO_PENALTIES = np.logspace(-4, -0.5, 8)
"""Values of λ to try where regParam is unset."""
WIDE = 700
"""From this many features on, Cholesky factors save more than importing SciPy costs."""
MAX_FACTORS = 16
"""About as many cost as much as the one eigendecomposition that serves every penalty."""

_WARNING_FILTERS = Lock()  # they belong to the process, and families are refitted in threads


def fit(cv: CrossValidation, settings: Sequence[Params]) -> list[Trial]:
    scale = float(cv.training_moments().deviation[-1])
    explicit = [each for params in settings for each in _with_penalties(params, scale)]
    return search_on_moments(cv, explicit, solve)


def solve(moments: Moments, settings: Sequence[Params]) -> list[np.ndarray]:
    deviation = moments.deviation
    penalties = len({params.get("regParam") for params in settings})
    factorise = len(deviation) > WIDE and penalties <= MAX_FACTORS
    system = cache(lambda intercept: _System(moments, intercept, factorise))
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
    """The standardised normal equations. Exactly collinear features share their weight."""

    def __init__(self, moments: Moments, intercept: bool, factorise: bool) -> None:
        scales = np.outer(moments.deviation, moments.deviation)
        products = ratio(second_moments(moments, intercept), scales)
        self.gram, self.target = products[:-1, :-1].copy(), products[:-1, -1].copy()
        self.label_norm, self.factorise = np.sqrt(products[-1, -1]), factorise
        self.ridges: dict[float, np.ndarray] = {}

    def solve(self, penalty: float, l1_share: float) -> np.ndarray:
        if penalty not in self.ridges:
            self.ridges[penalty] = (self._by_factor if self.factorise else self._by_axes)(penalty)
        ridge = self.ridges[penalty]
        return self._descend(penalty, l1_share) if penalty * l1_share and ridge.any() else ridge

    @cached_property
    def _axes(self) -> tuple[np.ndarray, np.ndarray]:
        values, vectors = np.linalg.eigh(self.gram)
        # Directions at rounding level are exact collinearity: they take no weight.
        real = values > 1e-13 * len(values) * values[-1]
        return values[real], vectors[:, real]

    def _by_axes(self, penalty: float) -> np.ndarray:
        values, vectors = self._axes
        return vectors @ (self.target @ vectors / (values + penalty))

    def _by_factor(self, penalty: float) -> np.ndarray:
        """A penalty too small for a stable factor is raised, and iteration takes the excess off."""
        from scipy.linalg import cho_factor, cho_solve

        excess = max(1e-11 * (1 + self.gram.trace()) - penalty, 0)
        shifted, weights = self.gram.copy(), np.zeros(len(self.target))
        shifted[np.diag_indices_from(shifted)] += penalty + excess
        factor = cho_factor(shifted.T, lower=True, overwrite_a=True, check_finite=False)
        for _ in range(20 if excess else 1):
            weights = cho_solve(factor, self.target + excess * weights, check_finite=False)
        return weights

    def _descend(self, penalty: float, l1_share: float) -> np.ndarray:
        """Coordinate descent. Of the one made-up row, it reads only the width and the label."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import enet_path

        with (
            _WARNING_FILTERS,
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            _, path, _ = enet_path(
                np.zeros((1, len(self.target))),
                np.array([self.label_norm]),
                l1_ratio=l1_share,
                alphas=[penalty],
                precompute=self.gram,
                Xy=self.target,
                coef_init=self.ridges[penalty].copy(),
                check_input=False,
                tol=1e-10,
                max_iter=2000,
            )
        return path[:, 0]
