"""Boosting that also sees how each of two correlated columns departs from the other.

Trees cut along one column at a time, so they need many cuts to follow a difference, such as how
much warmer a machine is than the air around it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from emberfit.features.moments import Moments
from emberfit.features.selector import FeatureSelector
from emberfit.models.cross_validation import CrossValidation, Params, Trial
from emberfit.models.families import boosting

CORRELATED = 0.7
MOST_PAIRS = 4
_THE_SAME = 0.9999


def fit(cv: CrossValidation, settings: Sequence[Params]) -> list[Trial]:
    features, moments = cv.data.features, cv.training_moments()
    selectors = [
        _with_contrasts(own, features.names, features.encoder.numeric, moments)
        for own in cv.selectors
    ]
    if cv.folds[0].holdout and selectors[0] is cv.selectors[0]:
        return [Trial({}, failure="left out, since no two columns are closely correlated")]
    return boosting.fit(replace(cv, selectors=selectors), settings)


def _with_contrasts(
    selector: FeatureSelector, names: list[str], numeric: list[str], moments: Moments
) -> FeatureSelector:
    """For each of the closest pairs, the residual of either column on the other."""
    selected = np.flatnonzero(np.isin(names, list(set(numeric) & set(selector.names))))
    first, second = (selected[own] for own in np.triu_indices(len(selected), 1))
    strength = np.abs(moments.correlation()[first, second])
    close = np.flatnonzero((strength > CORRELATED) & (strength < _THE_SAME))
    closest = close[np.argsort(-strength[close], kind="stable")][:MOST_PAIRS]
    for pair in zip(first[closest], second[closest], strict=True):
        for own, other in (pair, pair[::-1]):
            weights = np.zeros(len(names))
            weights[[own, other]] = 1, -moments.scatter[own, other] / moments.scatter[other, other]
            selector = selector.with_index(f"{names[own]}: beside {names[other]}", weights)
    return selector
