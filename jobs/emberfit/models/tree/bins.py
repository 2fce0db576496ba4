"""Cutting each feature into bins of about equal size, by MLlib's rule."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from emberfit.models.tree.sampling import partition_seeds, sample_share, sampled_rows

Partitions = Callable[[], Iterator[tuple[np.ndarray, np.ndarray]]]
"""Starts a pass that gives each partition's features and labels."""


@dataclass(frozen=True)
class Binned:
    thresholds: list[np.ndarray]
    codes: np.ndarray
    """Rows × features: how many of the feature's thresholds lie below the value."""
    label: np.ndarray

    @classmethod
    def read(cls, partitions: Partitions, rows: int, bins: int, seed: int) -> Self:
        """Two passes, so that only one partition is ever held as doubles."""
        bins = min(bins, rows)
        share, seeds = sample_share(rows, bins), partition_seeds(seed)
        sample = np.vstack([x[sampled_rows(len(x), share, next(seeds))] for x, _ in partitions()])
        thresholds = [find_thresholds(values, bins, share * rows) for values in sample.T]
        codes = np.empty((rows, len(thresholds)), np.min_scalar_type(max(map(len, thresholds))))
        label, end = np.empty(rows), 0
        for values, labels in partitions():
            start, end = end, end + len(labels)
            label[start:end] = labels
            for at, cuts in enumerate(thresholds):
                codes[start:end, at] = np.searchsorted(cuts, values[:, at])
        return cls(thresholds, codes, label)


def find_thresholds(sample: np.ndarray, bins: int, expected_size: float) -> np.ndarray:
    """Midpoints between neighbouring values, each as near as it can be to an even quantile."""
    values, counts = np.unique(sample[sample != 0], return_counts=True)
    # MLlib samples sparse vectors, and takes whatever the sample lacks to be zeros.
    if (zeros := expected_size - counts.sum()) > 1e-9:
        at = np.searchsorted(values, 0)
        values, counts = np.insert(values, at, 0), np.insert(counts.astype(float), at, zeros)
    midpoints = (values[:-1] + values[1:]) / 2
    if len(values) <= bins:
        return midpoints
    below, stride = np.cumsum(counts), expected_size / bins
    order = np.arange(int(below[-1] / stride))
    quantiles = np.full(len(order), stride).cumsum()
    nearest = np.searchsorted((below[:-1] + below[1:]) / 2, quantiles, "right")
    distinct = np.maximum.accumulate(nearest - order) + order  # a heavy value spans quantiles
    return midpoints[distinct[distinct < len(midpoints)]]
