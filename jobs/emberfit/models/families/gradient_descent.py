"""Full-batch gradient descent, replayed from moments.

The update is that of MLlib's LinearRegressionWithSGD with an L2 penalty: from w = 0,

    w ← w − step/√t · (mean((x·w − y)·x) + regParam·w)

except that the intercept is solved exactly and never penalised.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from emberfit.features.moments import Moments
from emberfit.models.cross_validation import CrossValidation, Params, Trial
from emberfit.models.linear import has_intercept, search_on_moments, second_moments


def fit(cv: CrossValidation, settings: Sequence[Params]) -> list[Trial]:
    return search_on_moments(cv, settings, solve)


def solve(moments: Moments, settings: Sequence[Params]) -> list[np.ndarray]:
    products = cache(lambda intercept: second_moments(moments, intercept))
    return [_descend(products(has_intercept(params)), params) for params in settings]


def _descend(products: np.ndarray, params: Params) -> np.ndarray:
    """The weights, or NaN if they fit the training rows worse than where they started."""
    gram, target = np.ascontiguousarray(products[:-1, :-1]), products[:-1, -1]
    weights = np.zeros(len(target))
    with np.errstate(over="ignore", invalid="ignore"):
        for t in range(1, params["iterations"] + 1):
            gradient = gram @ weights - target + params["regParam"] * weights
            weights -= params["step"] / np.sqrt(t) * gradient
        improved = weights @ gram @ weights <= 2 * weights @ target
    return weights if improved else np.full(len(target), np.nan)
