"""The one aggregation behind every pass after the first: from rows to the moments of bins."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from emberfit.kernels.observations import CurveStatistics, Fields, groups_of, observe
from emberfit.kernels.table import InputTable, KeyedTotals, encode
from emberfit.spec.kernels import KernelSpec

Binning = tuple[np.ndarray, Callable[[np.ndarray, Any], tuple[np.ndarray, np.ndarray]]]
"""Each curve's first bin, then the number of bins; and a function from x and curve to bin and t.

Bins rise with x. Bin 0 belongs to no curve, and takes the rows that are not wanted.
"""

_SLICE = 2**15
"""Rows to work on at once: few enough to stay in the CPU's cache."""
_CURVE_BIT = 40


def sum_moments(
    table: InputTable,
    curves: list[CurveStatistics],
    y_origins: np.ndarray,
    make_binning: Callable[[], Binning],
    degrees: dict[str, int],
) -> Iterator[dict[str, Any]]:
    """Each curve's `BinMoments`, but for x's origin and unit. `degrees` are t's top powers."""
    spec = table.spec
    terms = degrees if spec.weight else {n: d for n, d in degrees.items() if n != "ww"}

    def work(blocks: Iterator[pa.Table]) -> Iterator[KeyedTotals]:
        binning = make_binning()  # here, since its tables can be too large to send
        for fields, curve in _usable(blocks, spec, curves, y_origins):
            yield _sum(fields, curve, binning, terms)

    if not (found := table.reduce(work, KeyedTotals.merge)):
        return
    order = np.argsort(keys := found.keys.to_numpy())
    splits = np.searchsorted(keys[order] >> _CURVE_BIT, np.arange(1, len(curves)))
    ends = np.cumsum([1, *(degree + 1 for degree in terms.values())])
    for curve, y_origin, at in zip(curves, y_origins, np.split(order, splits), strict=True):
        rows, *powers = np.split(found.sums[:, at], ends[:-1])
        sums = {"ww": powers[0]} | dict(zip(terms, powers, strict=True))  # unweighted, w² is w
        extents = {"rows": rows[0].astype(int), "low": found.low[at], "high": found.high[at]}
        yield extents | {"sums": sums, "y_origin": y_origin, "y_unit": curve.y_unit}


def _usable(
    blocks: Iterator[pa.Table], spec: KernelSpec, curves: list[CurveStatistics], y_origin: Any
) -> Iterator[tuple[Fields, Any]]:
    """These curves' usable rows, with y and w rescaled, and the curve of each row or of all."""
    positions = {(curve.column, curve.group): at for at, curve in enumerate(curves)}
    ranges = {name: np.array([c.ranges[name] for c in curves]).T for name in curves[0].ranges}
    is_clean = np.array([not any(curve.left_out.values()) for curve in curves])
    y_unit = np.array([curve.y_unit for curve in curves])
    w_unit = np.ldexp(0.5, np.frexp([curve.size("w") for curve in curves])[1])
    for block in blocks:
        group, keys = groups_of(block, spec.by)
        groups = keys.to_pylist()
        for column, fields in zip(spec.measured(), observe(block, spec), strict=True):
            own = np.array([positions.get((column, key), -1) for key in groups])
            if own.max() < 0:
                continue
            curve = own[group]
            if own.min() < 0 or not is_clean[own].all():
                kept = curve >= 0
                for name, (low, high) in ranges.items():  # any fault puts a value outside these
                    kept = kept & (fields[name] >= low[curve]) & (fields[name] <= high[curve])
                fields = {name: values[kept] for name, values in fields.items()}
                curve = curve[kept] if spec.by else curve
            if "y" in fields:
                fields["y"] = fields["y"] / y_unit[curve] - y_origin[curve]
            if "w" in fields:
                fields["w"] = np.maximum(fields["w"] / w_unit[curve], 1e-305)  # never 0
            yield fields, curve


@np.errstate(all="ignore")  # rows out of reach may overflow
def _sum(fields: Fields, curve: Any, binning: Binning, terms: dict[str, int]) -> KeyedTotals:
    (starts, locate), count = binning, len(fields["x"])
    parts = [slice(start, start + _SLICE) for start in range(0, count, _SLICE)]
    located: Any = (locate(fields["x"][p], curve[p] if np.ndim(curve) else curve) for p in parts)
    if starts[-1] > max(count, _SLICE):  # most bins are empty, so number only the others
        sparse, offsets = locate(fields["x"], curve)
        dense, distinct = encode(pa.array(sparse))
        bins, located = distinct.to_numpy(), ((dense[part], offsets[part]) for part in parts)
    else:
        bins = np.arange(starts[-1])
    sums = np.zeros((1 + sum(terms.values()) + len(terms), len(bins)))
    low, high = np.full(len(bins), np.inf), np.full(len(bins), -np.inf)
    for part, (at, t) in zip(parts, located, strict=True):
        np.minimum.at(low, at, fields["x"][part])
        np.maximum.at(high, at, fields["x"][part])
        products = _products({name: values[part] for name, values in fields.items()}, t, terms)
        for total, values in zip(sums["w" not in fields :], products, strict=True):
            np.add.at(total, at, values)
    if "w" not in fields:
        sums[0] = sums[1]
    kept = (sums[0] > 0) & (bins > 0)
    keys = bins[kept] + ((np.searchsorted(starts, bins[kept], "right") - 1) << _CURVE_BIT)
    return KeyedTotals(pa.array(keys), sums[:, kept], low[kept], high[kept])


def _products(fields: Fields, t: np.ndarray, terms: dict[str, int]) -> Iterator[Any]:
    """What each row adds to the sums. With weights, 1 comes first, which counts the rows."""
    yield from [1.0] * ("w" in fields)
    for name, degree in terms.items():
        factors = [fields[factor] for factor in name if factor in fields]
        yield (product := reduce(np.multiply, factors) if factors else 1.0)
        for _ in range(degree):
            yield (product := product * t)
