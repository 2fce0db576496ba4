"""The baseline: always the training rows' mean."""

from collections.abc import Sequence

import numpy as np

from emberfit.models.cross_validation import CrossValidation, Params, Trial
from emberfit.models.linear import search_on_moments


def fit(cv: CrossValidation, settings: Sequence[Params]) -> list[Trial]:
    return search_on_moments(cv, settings, lambda train, _: [np.zeros(len(train.mean) - 1)])
