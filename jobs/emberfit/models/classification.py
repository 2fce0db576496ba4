"""Judging probabilities, from a fine histogram of the predictions that tasks can add up."""

from typing import Literal

import numpy as np
import pandas as pd
from typing_extensions import TypedDict

from emberfit.features.moments import ratio
from emberfit.models.links import LINKS

THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
CALIBRATION_BANDS = 10
_EDGES = np.union1d(LINKS["logit"].mean(np.linspace(-16, 16, 2**15)), THRESHOLDS)
"""Even in the odds' logarithm, so that rows whose odds differ by 0.1% are told apart."""


class Threshold(TypedDict):
    threshold: float
    flagged: float
    """The share of all rows that are at or above it."""
    precision: float | None
    recall: float | None


class Classifier(TypedDict):
    thresholds: list[Threshold]
    predicted: list[float]
    observed: list[float]
    """In bands of about equal weight, the mean probability and the share that came true."""


def histogram(rows: pd.DataFrame) -> np.ndarray:
    """For each bin: the rows' weight, that of the positive rows, and the sum of predictions."""
    bins = np.searchsorted(_EDGES, rows.prediction, "right")
    terms = rows.weight, rows.weight * rows.actual, rows.weight * rows.prediction
    return np.array([np.bincount(bins, own, len(_EDGES) + 1) for own in terms], float)


def ranking_metrics(sums: np.ndarray) -> dict[str, float]:
    """Undefined where the rows are all of one class."""
    weight, positive = sums[:2, ::-1]
    negative, caught = weight - positive, positive.cumsum()
    pairs_in_order = negative @ (caught - positive / 2)
    precisions = positive @ ratio(caught, weight.cumsum())
    return {
        "auc": float(ratio(pairs_in_order, positive.sum() * negative.sum(), np.nan)),
        "average_precision": float(ratio(precisions, positive.sum(), np.nan)),
    }


def describe(sums: np.ndarray, even: Literal["rows", "predicted"] = "rows") -> Classifier:
    """Bands have the same rows or, for a rare outcome, expect it equally often."""
    size = sums[0 if even == "rows" else 2]
    band = (ratio(size.cumsum() - size, size.sum()) * CALIBRATION_BANDS).astype(int)
    band = band.clip(0, CALIBRATION_BANDS - 1)
    rows, positive, predicted = (np.bincount(band, own) for own in sums)
    return {
        "thresholds": [_at(threshold, sums) for threshold in THRESHOLDS],
        "predicted": (predicted[rows > 0] / rows[rows > 0]).tolist(),
        "observed": (positive[rows > 0] / rows[rows > 0]).tolist(),
    }


def _at(threshold: float, sums: np.ndarray) -> Threshold:
    flagged, caught, _ = sums[:, np.searchsorted(_EDGES, threshold, "right") :].sum(axis=1)
    weight, positive, _ = sums.sum(axis=1)
    return {
        "threshold": threshold,
        "flagged": flagged / (weight or 1),
        "precision": caught / flagged if flagged else None,
        "recall": caught / positive if positive else None,
    }
