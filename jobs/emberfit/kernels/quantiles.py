"""Quantile curves: at each point, the least y with a given share of the kernel's weight up to it.

This is the local constant quantile regression of Yu and Jones (1998). A quantile is no sum, so each
pass makes a histogram of y within a bracket and keeps one bin of it, until that holds one value.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from emberfit.kernels.moments import Smoother
from emberfit.kernels.observations import CurveStatistics, Fields
from emberfit.kernels.passes import Summed
from emberfit.kernels.ragged import Ragged, by_curve, slices
from emberfit.kernels.reduce import usable_rows
from emberfit.kernels.table import InputTable

_BINS_IN_ALL, _FEWEST_BINS, _MOST_BINS = 2**21, 16, 4096


def local_quantiles(
    table: InputTable, found: Summed, shares: Sequence[float], is_reached: np.ndarray
) -> np.ndarray:
    """A row for each share, with NaN at the points that are not reached."""
    curves, smoother = found.curves, found.choices.smoother
    curve, t = (np.repeat(v, len(shares)) for v in (found.choices.grids.layout.curve, found.t))
    share, is_open = np.tile(shares, len(found.t)), np.repeat(is_reached, len(shares))
    bracket = np.where(is_open, (curves.ranges["y"] / curves.y_unit)[:, curve], np.nan)
    wanted = np.full(len(t), np.nan)  # the weight from the bracket's start to the quantile
    while len(at := np.flatnonzero(bracket[0] < bracket[1])[: _BINS_IN_ALL // _FEWEST_BINS]):
        at = at[by_curve(curve[at], t[at], len(curves))[1]]
        # A point's quantiles begin with one bracket, and share a histogram for as long as they do.
        keys = np.array([curve[at], t[at], *bracket[:, at]])
        is_new = np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0))
        layout, own = Ragged.of_curves(curve[at[is_new]], len(curves)), keys[1:, is_new]
        bins = min(_BINS_IN_ALL // len(at), _MOST_BINS)
        histograms = _histograms(table, curves, smoother, layout, own[0], own[1:], bins)
        weight, low, high = histograms[:, np.cumsum(is_new) - 1]
        below = np.cumsum(weight, axis=1)
        in_full = share[at] * below[:, -1] * (1 - 1e-12)  # so that rounding settles no tie
        wanted[at] = np.fmin(np.where(np.isnan(wanted[at]), in_full, wanted[at]), below[:, -1])
        kept = np.arange(len(at)), np.argmax((below >= wanted[at, None]) & (weight > 0), axis=1)
        wanted[at] -= below[kept] - weight[kept]
        bracket[:, at] = np.where(weight[kept] > 0, [low[kept], high[kept]], np.nan)
    return (bracket[0] * curves.y_unit[curve]).reshape(-1, len(shares)).T


def _histograms(
    table: InputTable,
    curves: CurveStatistics,
    smoother: Smoother,
    layout: Ragged,
    t: np.ndarray,
    bracket: np.ndarray,
    bins: int,
) -> np.ndarray:
    """For each point and each even bin of its bracket: the weight, the least and the greatest y."""
    spec, (start, stop) = table.spec, np.ascontiguousarray(bracket)
    width = stop - start
    shifts = [np.zeros(len(curves)), *(shift for _, shift in smoother.axis.images(smoother.reach))]

    def add(found: np.ndarray, fields: Fields, curve: np.ndarray, x: np.ndarray) -> None:
        """Rows come in order, so a slice of them reaches few points."""
        reach, size = smoother.reach[curve], min(max(len(x) // len(curves), 128), 1024)
        first = layout.search(t, -reach, curve, "left", x)
        last = layout.search(t, reach, curve, "right", x)
        for part in slices(len(x), size):
            near, y = np.arange(first[part.start], last[part][-1])[:, None], fields["y"][part]
            is_inside = (y >= start[near]) & (y <= stop[near])
            is_inside &= (near >= first[part]) & (near < last[part])
            point, row = np.divmod(np.flatnonzero(is_inside), len(y))
            point, y, row = point + first[part.start], y[row], row + part.start
            weight = smoother.kernel((x[row] - t[point]) / smoother.bandwidth[curve[row]])
            at = point * bins + ((y - start[point]) / width[point] * (bins - 1)).astype(np.intp)
            np.add.at(found[0], at, weight * fields["w"][row] if "w" in fields else weight)
            np.minimum.at(found[1], at, y)
            np.maximum.at(found[2], at, y)

    def work(blocks: Iterator[pa.Table]) -> Iterator[np.ndarray]:
        found = np.repeat([[0], [np.inf], [-np.inf]], len(t) * bins, axis=1)
        for fields, curve in usable_rows(blocks, spec, curves):
            curve = np.broadcast_to(curve, len(fields["x"]))
            order = by_curve(curve, fields["x"], len(curves))[1]
            fields, curve = {name: own[order] for name, own in fields.items()}, curve[order]
            for shift in shifts:
                add(found, fields, curve, smoother.axis.forward(fields["x"], curve) + shift[curve])
        yield found

    def merge(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.array([a[0] + b[0], np.minimum(a[1], b[1]), np.maximum(a[2], b[2])])

    return np.reshape(np.asarray(table.reduce(work, merge)), (3, len(t), bins))
