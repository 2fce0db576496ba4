"""The baseline: always the training rows' mean."""

from collections.abc import Sequence

import numpy as np

from emberfit.models.linear import search_on_moments
from emberfit.models.problem import Params, Problem, Trial


def fit(problem: Problem, settings: Sequence[Params]) -> list[Trial]:
    return search_on_moments(problem, settings, lambda train, _: [np.zeros(len(train.mean) - 1)])
