"""Gradient boosting with LightGBM: in one task or, past `train.memory_mb`, in a gang of them."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from emberfit.errors import SpecError
from emberfit.execution.gang import NoGangError
from emberfit.models.cross_validation import CrossValidation, Params, Trial
from emberfit.models.families.booster import Booster
from emberfit.models.families.booster_gang import fit_in_gang
from emberfit.models.learner import fit_in_tasks, megabytes_held

ROW_BYTES = 48
"""Beside a byte for each value: a row's label, weight, score, gradients and place in the tree."""
BAGGED_ROWS = 200_000
"""Smaller tables gain from giving each tree a sample."""
NO_START = "left out, since an additive start needs all rows in one task, past train.memory_mb"


def fit(cv: CrossValidation, settings: Sequence[Params]) -> list[Trial]:
    settings = [_for_size(params, cv.training_rows) for params in settings]
    megabytes = megabytes_held(cv, value_bytes=1, row_bytes=ROW_BYTES)
    tasks = ceil(megabytes / cv.spec.train.memory_mb)
    if tasks <= 1:
        return fit_in_tasks(cv, settings, Booster)
    left_out = [Trial(params, failure=NO_START) for params in settings if params.get("start")]
    if not (plain := [params for params in settings if not params.get("start")]):
        return left_out
    _require_gang(cv, tasks, megabytes)
    return fit_in_gang(cv, plain, tasks) + left_out


def _require_gang(cv: CrossValidation, tasks: int, megabytes: float) -> None:
    need = (
        f"LightGBM needs {ceil(megabytes):,} MB for these rows, more than train.memory_mb "
        f"({cv.spec.train.memory_mb:,g}). Raise that with --set train.memory_mb={ceil(megabytes)}"
    )
    try:
        cv.executor.require_gang(tasks)
    except NoGangError as remedy:
        raise SpecError(f"{need}, or {remedy}.") from None
    if (rows := min(cv.data.plan.rows(fold.train) for fold in cv.folds)) < tasks:
        raise SpecError(f"{need}: a fold of {rows:,} rows cannot be shared by {tasks:,} tasks.")


def _for_size(params: Params, rows: int) -> Params:
    """Small tables are fitted best by small trees with small leaves."""
    fitting = {
        "num_leaves": int(np.clip(rows**0.5 / 9, 8, 48)),
        "min_data_in_leaf": int(np.clip(rows / 3000, 5, 20)),
        "bagging_fraction": 0.8 if rows < BAGGED_ROWS else 1.0,
    }
    return {key: fitting[key] if value is None else value for key, value in params.items()}
