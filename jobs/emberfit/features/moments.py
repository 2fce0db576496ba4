"""Mergeable summaries of a matrix.

Each is centred before it is summed and merged by the pairwise update of Chan, Golub and LeVeque,
so values near 1e9 with unit spread lose no accuracy.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, Self, TypeVar

import numpy as np
from upath import UPath

K = TypeVar("K")

_MOMENT_FIELDS = ("count", "mean", "scatter")


def ratio(numerator: np.ndarray, denominator: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    """The quotient where the denominator is positive."""
    out = np.full(np.broadcast(numerator, denominator).shape, otherwise)
    return np.divide(numerator, denominator, out=out, where=denominator > 0)


def add_by_key(left: Mapping[K, Any], right: Mapping[K, Any]) -> dict[K, Any]:
    both = {key: left[key] + right[key] for key in left.keys() & right.keys()}
    return {**left, **right, **both}


def _centre(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and deviations. Shifting by a row first leaves a constant column exactly zero."""
    deviations = values - values[0]
    offset = deviations.mean(axis=0)
    deviations -= offset
    return values[0] + offset, deviations


@dataclass(frozen=True)
class Moments:
    """Means and centred cross-products. Where there is a label, it is the last column."""

    count: float
    """The rows' weight."""
    mean: np.ndarray
    scatter: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weight: np.ndarray | None = None) -> Self:
        mean, deviations = _centre(values)
        if weight is None:
            return cls(len(values), mean, deviations.T @ deviations)
        offset = weight @ deviations / weight.sum()
        deviations = (deviations - offset) * np.sqrt(weight)[:, None]
        return cls(weight.sum(), mean + offset, deviations.T @ deviations)

    def __add__(self, other: Self) -> Self:
        count, gap = self.count + other.count, other.mean - self.mean
        between = np.outer(gap, gap * (self.count * other.count / count))
        mean = self.mean + gap * (other.count / count)
        return type(self)(count, mean, self.scatter + other.scatter + between)

    @property
    def deviation(self) -> np.ndarray:
        return np.sqrt(np.maximum(np.diag(self.scatter), 0) / self.count)

    def correlation(self) -> np.ndarray:
        """Zero for constant columns."""
        return ratio(self.scatter / self.count, np.outer(self.deviation, self.deviation))

    def select(self, columns: np.ndarray) -> Self:
        return type(self)(self.count, self.mean[columns], self.scatter[np.ix_(columns, columns)])

    def squared_error(self, coefficients: np.ndarray, intercept: float) -> float:
        """The sum of squared residuals of a linear prediction of the label."""
        residual = np.append(-coefficients, 1.0)
        spread = np.maximum(residual @ self.scatter @ residual, 0)
        return float(spread + self.count * (residual @ self.mean - intercept) ** 2)


@dataclass(frozen=True)
class ColumnMoments:
    """Each column's count, mean, deviation and range, over the values that it has."""

    rows: int
    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        origin, absent = np.nan_to_num(low), np.isnan(values)
        count = len(values) - absent.sum(axis=0)
        deviations = values - origin
        deviations[absent] = 0
        offset = ratio(deviations.sum(axis=0), count)
        deviations -= offset
        deviations[absent] = 0
        squares = np.einsum("ij,ij->j", deviations, deviations)
        return cls(len(values), count, origin + offset, squares, low, high)

    def __add__(self, other: Self) -> Self:
        count, gap = self.count + other.count, other.mean - self.mean
        share = ratio(other.count, count)
        return type(self)(
            self.rows + other.rows,
            count,
            self.mean + gap * share,
            self.squares + other.squares + gap**2 * self.count * share,
            np.fmin(self.low, other.low),
            np.fmax(self.high, other.high),
        )

    @property
    def deviation(self) -> np.ndarray:
        return np.sqrt(ratio(self.squares, self.count))


@dataclass(frozen=True)
class Pairs:
    """Each column against one label, over the rows where the column has a value."""

    count: np.ndarray
    means: np.ndarray
    """Of the column and of the label."""
    sums: np.ndarray
    """Centred: column², label² and their product."""

    @classmethod
    def of(cls, values: np.ndarray, label: np.ndarray) -> Self:
        count = np.full(values.shape[1], len(values))
        means, sums = cls._complete(values, label)
        for column in np.flatnonzero(np.isnan(means[0])):
            present = ~np.isnan(values[:, column])
            count[column] = present.sum()
            at = [column]
            means[:, at], sums[:, at] = cls._complete(values[:, at][present], label[present])
        return cls(count, means, sums)

    @staticmethod
    def _complete(values: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not len(label):
            return np.zeros((2, values.shape[1])), np.zeros((3, values.shape[1]))
        (x_mean, x), (y_mean, y) = _centre(values), _centre(label)
        sums = np.einsum("ij,ij->j", x, x), y @ y, y @ x
        return np.array(np.broadcast_arrays(x_mean, y_mean)), np.array(np.broadcast_arrays(*sums))

    def __add__(self, other: Self) -> Self:
        count, gap = self.count + other.count, other.means - self.means
        share = ratio(other.count, count)
        between = gap[[0, 1, 0]] * gap[[0, 1, 1]] * self.count * share
        return type(self)(count, self.means + gap * share, self.sums + other.sums + between)

    def correlation(self) -> np.ndarray:
        """Pearson's r; NaN where either side is constant."""
        xx, yy, xy = self.sums
        return np.clip(ratio(xy, np.sqrt(xx) * np.sqrt(yy), np.nan), -1, 1)


def save_moments(path: UPath, by_segment: Mapping[int, Moments]) -> None:
    arrays = {name: [getattr(m, name) for m in by_segment.values()] for name in _MOMENT_FIELDS}
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, segment=list(by_segment), **arrays)


def load_moments(path: UPath) -> dict[int, Moments]:
    with path.open("rb") as file, np.load(file) as arrays:
        moments = map(Moments, *(arrays[name] for name in _MOMENT_FIELDS))
        return dict(zip(arrays["segment"].tolist(), moments, strict=True))


def pooled(by_segment: Mapping[int, Moments], segments: Iterable[int]) -> Moments:
    """Segments that always train together may be stored as one, under the first of them."""
    return reduce(add, (by_segment[segment] for segment in segments if segment in by_segment))
