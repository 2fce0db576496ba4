"""Two columns' density together, with a product kernel: Silverman (1986), chapter 4.

Each task adds up Kxᵀ · Ky, the product of its rows' weights at the two grids' points.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa

from emberfit.errors import DataError
from emberfit.kernels.grids import Grids
from emberfit.kernels.moments import Smoother
from emberfit.kernels.passes import MAX_POINTS_IN_ALL, Summed
from emberfit.kernels.ragged import by_curve
from emberfit.kernels.reduce import curves_of_rows
from emberfit.kernels.table import InputTable

_MOST_POINTS, _FEWEST_POINTS = 96, 32
"""On each side of a default grid."""
_BANDS, _ROWS = 16, 2048


@dataclass(frozen=True)
class Surface:
    group: Any
    rows: int
    bandwidths: list[float]
    scales: list[str]
    x: np.ndarray
    y: np.ndarray
    density: np.ndarray
    """`density[i, j]` is at `x[i]`, `y[j]`, in the data's units."""


def joint_densities(table: InputTable, found: Summed) -> list[Surface]:
    """For each group that has a curve of both columns, from the rows that have both values."""
    curves, first = found.curves, np.flatnonzero(found.curves.column == 0)
    groups = curves.group[: len(first)], curves.group[len(first) :]
    _, *pairs = np.intersect1d(groups[0], groups[1], return_indices=True)
    if not (count := len(pairs[0])):
        raise DataError("joint: no group has a density of both columns. Remove the key to see why.")
    sides = np.append(pairs[0], len(first) + pairs[1])  # all the first curves, then the second
    smoother, grids = _choose(table, found, sides)
    x = grids.x.reshape(2, count, -1)
    t = smoother.axis.forward(grids.x, grids.layout.curve).reshape(2 * count, -1)
    sums, weight, rows = _sums(table, found, sides, smoother, t)

    stretch = np.broadcast_to(smoother.axis.stretch(grids.x, grids.layout.curve), grids.x.shape)
    widths = (stretch * grids.layout.repeat(smoother.bandwidth)).reshape(x.shape)
    scales = np.where(smoother.axis.is_log, "log", "linear").reshape(2, -1).T.tolist()
    bandwidths = smoother.bandwidth.reshape(2, -1).T.tolist()
    return [
        Surface(group, int(rows[at]), bandwidths[at], scales[at], x[0, at], x[1, at], values)
        for at, group in enumerate(curves.take(sides[:count]).names(table.spec)["group"])
        if rows[at]
        for values in [sums[at] / weight[at] / widths[0, at, :, None] / widths[1, at]]
    ]


def _choose(table: InputTable, found: Summed, sides: np.ndarray) -> tuple[Smoother, Grids]:
    spec, count = table.spec, len(sides) // 2
    smoother, grids = found.choices.smoother.take(sides), found.choices.grids.take(sides)
    affordable = math.isqrt(MAX_POINTS_IN_ALL // count)
    points = spec.grid.size or min(max(affordable, _FEWEST_POINTS), _MOST_POINTS)
    if points > affordable:
        raise DataError(
            f"{count:,} joint densities of {points} × {points} points come to more than "
            f"{MAX_POINTS_IN_ALL:,} points. Ask for a smaller grid."
        )
    if not spec.grid.size:
        grids = Grids.even(smoother.axis, grids.ends, np.full(len(sides), points))
    if spec.rule:  # two dimensions call for n^(−1/6), and for no detail finer than the grid
        step = np.ptp(smoother.axis.forward(grids.ends), axis=0) / (points - 1)
        wider = smoother.bandwidth * found.sketch.size[sides] ** (1 / 5 - 1 / 6)
        smoother = replace(
            smoother, bandwidth=np.maximum(wider, step * smoother.kernel.per_gaussian)
        )
    return smoother, grids


def _sums(
    table: InputTable, found: Summed, sides: np.ndarray, smoother: Smoother, t: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each surface: the kernel sums, and the weight and number of its rows."""
    spec, curves, count, points = table.spec, found.curves.take(sides), len(sides) // 2, t.shape[1]
    images, reach, (lower, upper) = (
        smoother.axis.images(smoother.reach),
        smoother.reach,
        smoother.axis.limits,
    )
    least, greatest = smoother.axis.forward(curves.ranges["x"])

    def weights(values: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
        """The points that these rows reach, and each row's weight at each."""
        grid, copies = t[side], [values, *(sign * values + shift[side] for sign, shift in images)]
        near = [
            (grid >= x.min() - 2 * reach[side]) & (grid <= x.max() + 2 * reach[side])
            for x in copies
        ]
        at = np.flatnonzero(np.any(near, axis=0) & (grid >= lower[side]) & (grid <= upper[side]))
        u = ((x - grid[at, None]) / smoother.bandwidth[side] for x in copies)
        return at, np.sum(list(map(smoother.kernel, u)), axis=0)

    def work(blocks: Iterator[pa.Table]) -> Iterator[np.ndarray]:
        totals = np.zeros((count, points * points + 2))
        for block in blocks:
            (first, own, has_x), (second, _, has_y) = curves_of_rows(block, spec, curves)
            own = np.broadcast_to(own, len(block))[kept := has_x & has_y]
            x, y = smoother.axis.forward(first["x"][kept], own), second["x"][kept]
            y = smoother.axis.forward(y, own + count)
            w = first["w"][kept] / curves.w_unit[own] if spec.weight else np.ones(len(x))
            # Rows that lie together reach few points, so sort them by y within bands of x.
            x_share, y_share = (
                (v - least[at]) / np.fmax((greatest - least)[at], 1e-300)
                for v, at in ((x, own), (y, own + count))
            )
            layout, order = by_curve(own, np.floor(_BANDS * x_share) + y_share, count)
            for at in np.flatnonzero(layout.sizes).tolist():
                rows = order[layout.offsets[at] : layout.offsets[at + 1]]
                for part in np.array_split(rows, -(-len(rows) // _ROWS)):
                    (i, across), (j, up) = weights(x[part], at), weights(y[part], at + count)
                    totals[at, i[:, None] * points + j] += (across * w[part]) @ up.T
                totals[at, -2:] += w[rows].sum(), len(rows)
        yield totals

    totals = np.asarray(table.reduce(work, add))
    return totals[:, :-2].reshape(count, points, points), totals[:, -2], totals[:, -1]
