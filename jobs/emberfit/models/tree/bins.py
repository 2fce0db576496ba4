"""Cutting each feature into bins of about equal size, by MLlib's rule."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

Batches = Iterable[tuple[np.ndarray, np.ndarray]]
"""Features and labels."""


def sample_size(rows: int, bins: int) -> int:
    """How many rows the thresholds come from."""
    return min(rows, max(bins**2, 10_000))


@dataclass(frozen=True)
class Binned:
    thresholds: list[np.ndarray]
    codes: np.ndarray
    """Rows × features: how many of the feature's thresholds lie below the value."""
    label: np.ndarray

    @classmethod
    def of(cls, batches: Batches, rows: int, sample: np.ndarray, bins: int) -> Self:
        """Only one batch is ever held as doubles."""
        thresholds = [_thresholds(values, bins) for values in sample.T]
        codes = np.empty((rows, len(thresholds)), np.min_scalar_type(max(map(len, thresholds))))
        label, end = np.empty(rows), 0
        for values, labels in batches:
            start, end = end, end + len(labels)
            label[start:end] = labels
            for at, cuts in enumerate(thresholds):
                codes[start:end, at] = np.searchsorted(cuts, values[:, at])
        return cls(thresholds, codes, label)


def _thresholds(sample: np.ndarray, bins: int) -> np.ndarray:
    """Midpoints between neighbouring values, each as near as it can be to an even quantile."""
    values, counts = np.unique(sample, return_counts=True)
    midpoints = (values[:-1] + values[1:]) / 2
    if len(values) <= bins:
        return midpoints
    below, stride = np.cumsum(counts), len(sample) / bins
    order = np.arange(int(below[-1] / stride))
    quantiles = np.full(len(order), stride).cumsum()
    nearest = np.searchsorted((below[:-1] + below[1:]) / 2, quantiles, "right")
    distinct = np.maximum.accumulate(nearest - order) + order  # a heavy value spans quantiles
    return midpoints[distinct[distinct < len(midpoints)]]
