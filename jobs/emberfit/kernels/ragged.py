"""Many curves' values, one curve after another in flat arrays, so that no loop runs over curves."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any, Literal, Self

import numpy as np

IN_CACHE = 2**15
"""Values to work on at once: few enough to stay in the CPU's cache."""


@dataclass(frozen=True)
class Ragged:
    """Where each curve's values lie. Curve c has those from `offsets[c]` to `offsets[c + 1]`."""

    offsets: np.ndarray

    @classmethod
    def of_sizes(cls, sizes: Any) -> Self:
        return cls(np.append(0, np.cumsum(sizes)).astype(np.intp))

    @classmethod
    def of_curves(cls, curve: np.ndarray, count: int) -> Self:
        """From each value's curve, in order."""
        return cls(np.searchsorted(curve, np.arange(count + 1)))

    @classmethod
    def spanning(cls, start: np.ndarray, stop: np.ndarray) -> tuple[Self, np.ndarray]:
        """These ranges end to end, and the positions that they hold."""
        layout = cls.of_sizes(stop - start)
        return layout, np.arange(layout.offsets[-1]) + layout.repeat(start - layout.first)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def first(self) -> np.ndarray:
        return self.offsets[:-1]

    @property
    def last(self) -> np.ndarray:
        return self.offsets[1:] - 1

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    @cached_property
    def curve(self) -> np.ndarray:
        """Each value's."""
        return self.repeat(np.arange(len(self)))

    def repeat(self, values: np.ndarray) -> np.ndarray:
        """From one value for each curve to one for each of its values."""
        return np.repeat(values, self.sizes)

    def take(self, curves: np.ndarray) -> tuple[Self, np.ndarray]:
        return self.spanning(self.offsets[curves], self.offsets[curves + 1])

    def only(self, kept: np.ndarray) -> Self:
        return self.of_sizes(self.sum(kept))

    def sum(self, values: np.ndarray) -> np.ndarray:
        return self._reduce(np.add, values)

    def max(self, values: np.ndarray) -> np.ndarray:
        """Ignoring NaN. Like a sum, it is 0 for a curve with no values."""
        return self._reduce(np.fmax, values)

    def argmax(self, values: np.ndarray) -> np.ndarray:
        """The position of each curve's greatest value. None may be NaN."""
        return self.max(np.arange(len(values)) * (values == self.repeat(self.max(values))))

    def split(self, values: Any) -> list[Any]:
        return list(map(values.__getitem__, starmap(slice, pairwise(self.offsets.tolist()))))

    def order(self, values: np.ndarray) -> np.ndarray:
        """The positions that sort each curve's values."""
        order = np.arange(len(values))
        for _, at, is_own in self.padded():
            ranks = np.argsort(np.where(is_own, values[at], np.inf), axis=1)
            order[at[is_own]] = np.take_along_axis(at, ranks, 1)[
                np.take_along_axis(is_own, ranks, 1)
            ]
        return order

    def quantiles(self, values: np.ndarray, *shares: float, weights: Any = None) -> np.ndarray:
        """For each share, the least of each curve's values with so much at or below it."""
        order = self.order(values)
        below = np.append(0, np.cumsum(np.ones(len(values)) if weights is None else weights[order]))
        wanted = below[self.first] + np.outer(shares, np.diff(below[self.offsets]))
        return values[order[np.clip(np.searchsorted(below, wanted) - 1, self.first, self.last)]]

    def search(
        self,
        values: np.ndarray,
        targets: Any,
        curve: Any,
        side: Literal["left", "right"] = "left",
        origin: np.ndarray | None = None,
    ) -> np.ndarray:
        """`np.searchsorted` for each target among its curve's sorted `values - origin`."""
        if len(self) == 1 and origin is None:
            return np.searchsorted(values, targets, side)
        targets, curve = np.broadcast_arrays(targets, curve)
        precedes = np.less if side == "left" else np.less_equal
        found = np.empty(targets.shape, np.intp)
        for part in slices(len(targets)):
            at, last = self.first[curve[part]] - 1, self.last[curve[part]]
            for power in reversed(range(int((last - at).max()).bit_length())):
                trial = np.minimum(at + (1 << power), last)
                tried = values.take(trial) if origin is None else values.take(trial) - origin[part]
                at += precedes(tried, targets[part]) * (trial - at)
            found[part] = at + 1
        return found

    def padded(self, values: int = 4 * IN_CACHE) -> Iterator[tuple[np.ndarray, ...]]:
        """Batches of curves, with a row of positions for each, and which of those are its own."""
        for curves, width in batches(self.sizes, values):
            at, last = self.first[curves, None] + np.arange(width), self.last[curves, None]
            yield curves, np.minimum(at, last), at <= last

    def _reduce(self, combine: np.ufunc, values: np.ndarray) -> np.ndarray:
        found = combine.reduceat(values, self.first[self.sizes > 0])
        every = np.zeros(len(self), found.dtype)
        every[self.sizes > 0] = found
        return every


def slices(count: int, size: int = IN_CACHE) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


def batches(sizes: np.ndarray, values: int) -> Iterator[tuple[np.ndarray, int]]:
    """Items of like size, and the largest size. Padded to that, they have about so many values."""
    order = np.argsort(sizes, kind="stable")
    ordered, stop = sizes[order], len(order)
    while stop and (width := int(ordered[stop - 1])):
        alike = int(np.searchsorted(ordered, width // 2, "right"))
        start = max(stop - max(values // width, 1), alike)
        yield order[start:stop], width
        stop = start


def by_curve(curve: np.ndarray, values: np.ndarray, count: int) -> tuple[Ragged, np.ndarray]:
    """The layout of values that come in any order, and the positions that sort them into it."""
    grouped = np.argsort(curve.astype(np.min_scalar_type(count)), kind="stable")  # a radix sort
    layout = Ragged.of_sizes(np.bincount(curve, minlength=count))
    return layout, grouped[layout.order(values[grouped])]
