"""A linear model, perhaps behind a link function, and the search for one on moments alone."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, Literal, Self

import numpy as np

from emberfit.features.frame import Frame
from emberfit.features.moments import Moments
from emberfit.features.selector import FeatureSelector, StoredSelector
from emberfit.features.stored import Array
from emberfit.models.cross_validation import CrossValidation, Params, Trial
from emberfit.models.regressor import Regressor

_INVERSE_LINKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "inverse": np.reciprocal,
    "sqrt": np.square,
    "logit": lambda eta: (1 + np.tanh(eta / 2)) / 2,
    "probit": lambda eta: import_module("scipy.special").ndtr(eta),
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
}

Solver = Callable[[Moments, Sequence[Params]], list[np.ndarray]]
"""From a fold's training moments to the coefficients for each setting."""


class Linear(Regressor):
    kind: Literal["linear"] = "linear"
    selector: StoredSelector
    coefficients: Array
    intercept: float
    link: str = "identity"

    @classmethod
    def of(
        cls, selector: FeatureSelector, train: Moments, weights: np.ndarray, **rest: Any
    ) -> Self:
        effects = np.abs(weights) * train.deviation[:-1]
        importance = dict(zip(selector.names, effects.tolist(), strict=True))
        return cls(selector=selector, coefficients=weights, importance=importance, **rest)

    def predict(self, frame: Frame) -> np.ndarray:
        eta = self.selector.apply(frame.values) @ self.coefficients + self.intercept
        return _INVERSE_LINKS[self.link](eta)


def search_on_moments(
    cv: CrossValidation, settings: Sequence[Params], solve: Solver
) -> list[Trial]:
    """Fit every setting on every fold without reading a row."""
    trials = [Trial(params) for params in settings]
    for selector, train, holdout in cv.summaries():
        for trial, coefficients in zip(trials, solve(train, settings), strict=True):
            if not np.isfinite(coefficients).all():
                trial.failure = "diverged"
                continue
            centred = train.mean[-1] - train.mean[:-1] @ coefficients
            intercept = float(centred) if has_intercept(trial.params) else 0.0
            trial.models.append(Linear.of(selector, train, coefficients, intercept=intercept))
            if holdout:
                error = holdout.squared_error(coefficients, intercept)
                trial.sums.append(np.array([holdout.count, error, error]))
    if cv.data.target.loss != "squared":  # which is all that moments tell
        cv.score(trials)
    return trials


def has_intercept(params: Params) -> bool:
    return params.get("fitIntercept", True)


def second_moments(moments: Moments, intercept: bool) -> np.ndarray:
    """Mean products of the features and the label: centred, if an intercept takes the means."""
    covariance = moments.scatter / moments.count
    return covariance if intercept else covariance + np.outer(moments.mean, moments.mean)
