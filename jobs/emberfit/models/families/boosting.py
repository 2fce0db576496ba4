"""Gradient boosting with LightGBM: in one task or, past `train.memory_mb`, in a gang of them."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from emberfit.errors import SpecError
from emberfit.execution.gang import NoGangError
from emberfit.features.hazards import Hazards
from emberfit.features.history import Changes, Trends
from emberfit.models.cross_validation import CrossValidation, Params, Trial
from emberfit.models.families.booster import Booster
from emberfit.models.families.booster_gang import fit_in_gang
from emberfit.models.learner import fit_in_tasks, megabytes_held

NARROWEST = 32
"""A row counts as at least so many bytes, since a narrow one still has its label and gradients."""
BAGGED_ROWS = 200_000
"""Smaller tables gain from giving each tree a sample."""
NO_START = "left out, since an additive start needs all rows in one task, past train.memory_mb"


def fit(cv: CrossValidation, settings: Sequence[Params]) -> list[Trial]:
    fitting = _fitting(cv)
    settings = [own | {k: v for k, v in fitting.items() if own.get(k) is None} for own in settings]
    if binned_megabytes(cv) <= cv.spec.train.memory_mb:
        return fit_in_tasks(cv, settings, Booster)
    left_out = [Trial(params, failure=NO_START) for params in settings if params.get("start")]
    if not (plain := [params for params in settings if not params.get("start")]):
        return left_out
    return fit_in_gang(cv, plain, _gang_size(cv)) + left_out


def binned_megabytes(cv: CrossValidation) -> float:
    return max(megabytes_held(cv, 1, 0), megabytes_held(cv, 0, NARROWEST))


def _gang_size(cv: CrossValidation) -> int:
    """The fewest tasks that keep each within the budget or, failing that, all that can run."""
    megabytes = binned_megabytes(cv)
    rows = min(cv.data.plan.rows(fold.train) for fold in cv.folds)
    need = (
        f"LightGBM needs {ceil(megabytes):,} MB for these rows, more than train.memory_mb "
        f"({cv.spec.train.memory_mb:,g}). Raise that with --set train.memory_mb={ceil(megabytes)}"
    )
    try:
        return cv.executor.gang_size(min(ceil(megabytes / cv.spec.train.memory_mb), rows))
    except NoGangError as remedy:
        raise SpecError(f"{need}, or {remedy}.") from None


def _fitting(cv: CrossValidation) -> Params:
    """What a spec leaves unset."""
    rows, features = cv.training_rows, cv.data.features
    trends, changes = features.step(Trends), features.step(Changes)
    # Sensors' trends are smooth and alike, and exact thresholds would only tell the units apart.
    is_smooth = bool(trends and len(trends.sensors) > len(changes.counters if changes else ()))
    fitting = {
        # Small tables are fitted best by small trees with small leaves.
        "num_leaves": int(np.clip(rows**0.5 / 9, 8, 48)),
        "min_data_in_leaf": int(np.clip(rows / 3000, 5, 20)),
        "bagging_fraction": 0.8 if rows < BAGGED_ROWS else 1.0,
        "extra_trees": is_smooth,
        "feature_fraction": 0.3 if is_smooth else 0.6,
        "lambda_l2": 1.0,
    }
    if isinstance(cv.data, Hazards):
        # However many rows there are, what they can teach goes by the lives that failed.
        failures = cv.data.survival.failures
        fitting |= {
            "num_leaves": int(np.clip(0.8 * failures**0.5, 4, 48)),
            "min_data_in_leaf": int(np.clip(failures / 10, 20, 300)),
            "lambda_l2": min(round((failures / 600) ** 2, 3), 30),
            "max_delta_step": 3,  # a rare outcome's first steps would overshoot
            "min_sum_hessian_in_leaf": 1e-5,
            "feature_fraction": 0.6 if is_smooth or len(features.names) < 30 else 0.3,
        }
    return fitting
