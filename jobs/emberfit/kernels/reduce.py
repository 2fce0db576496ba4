"""The one aggregation behind the sketches and the exact sums: from rows to the moments of bins."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emberfit.errors import InputChangedError
from emberfit.kernels.moments import Powers
from emberfit.kernels.observations import CurveStatistics, Fields, groups_of, observe
from emberfit.kernels.ragged import IN_CACHE, Ragged, slices
from emberfit.kernels.sketch import Sketch
from emberfit.kernels.table import InputTable, KeyedTotals, encode
from emberfit.spec.kernels import KernelSpec

Binning = tuple[np.ndarray, Callable[[np.ndarray, Any], tuple[np.ndarray, np.ndarray]]]
"""Each curve's first bin, then the number of bins; and a function from x and curve to bin and t.

Bins rise with x.
"""

_CURVE_BIT = 40


@dataclass(frozen=True)
class BinTotals:
    layout: Ragged
    rows: np.ndarray
    low: np.ndarray
    high: np.ndarray
    sums: Powers
    y_origin: np.ndarray
    y_unit: np.ndarray

    def as_sketch(self, origin: np.ndarray, unit: Any = 1) -> Sketch:
        """Given that t is (x − origin) / unit."""
        weight, offset = self.sums["w"][:2]
        x = np.fmin(np.fmax(origin + unit * (offset / weight), self.low), self.high)
        own = {"rows": self.rows, "low": self.low, "high": self.high, "weight": weight, "x": x}
        if "ww" in self.sums:
            own["weight_squared"] = self.sums["ww"][0]
        if "wy" in self.sums:
            y, squares = self.sums["wy"][0], self.sums["wyy"][0]
            own["y"] = self.layout.repeat(self.y_origin) + y / weight
            own["scatter"] = np.maximum(squares - y * y / weight, 0)
        return Sketch.of(self.layout, self.y_unit, **own)


def sum_moments(
    table: InputTable,
    curves: CurveStatistics,
    y_origin: np.ndarray,
    make_binning: Callable[[], Binning],
    degrees: dict[str, int],
) -> BinTotals:
    """One pass. `degrees` are t's top powers."""
    spec = table.spec
    terms = degrees if spec.weight else {n: d for n, d in degrees.items() if n != "ww"}

    def work(blocks: Iterator[pa.Table]) -> Iterator[KeyedTotals]:
        binning = make_binning()  # here, since its tables can be too large to send
        for fields, curve in usable_rows(blocks, spec, curves):
            if "y" in fields:
                fields["y"] -= y_origin[curve]
            yield _sum(fields, curve, binning, terms)

    if not (found := table.reduce(work, KeyedTotals.merge)):
        raise InputChangedError.of(spec.data.train)
    order = np.argsort(keys := found.keys.to_numpy())
    layout = Ragged.of_curves(keys[order] >> _CURVE_BIT, len(curves))
    ends = np.cumsum([1, *(degree + 1 for degree in terms.values())])
    rows, *powers = np.split(found.sums[:, order], ends[:-1])
    bins = layout, rows[0].astype(int), found.low[order], found.high[order]
    check_rows(table, curves, *bins)
    return BinTotals(*bins, dict(zip(terms, powers, strict=True)), y_origin, curves.y_unit)


def check_rows(
    table: InputTable,
    curves: CurveStatistics,
    layout: Ragged,
    rows: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> None:
    """A pass must find the rows that it was planned for."""
    if not (
        np.array_equal(layout.sum(rows), curves.rows)
        and np.array_equal([low[layout.first], high[layout.last]], curves.ranges["x"])
    ):
        raise InputChangedError.of(table.spec.data.train)


def curves_of_rows(
    block: pa.Table, spec: KernelSpec, curves: CurveStatistics
) -> Iterator[tuple[Fields, Any, np.ndarray]]:
    """For each column: its fields, the curve of each row or of all, and the usable rows."""
    positions = np.full((len(spec.measured()), len(curves.keys) + 1), -1)
    positions[curves.column, curves.group] = np.arange(len(curves))
    group, keys = groups_of(block, spec.by)
    known = pc.index_in(keys, curves.keys).fill_null(-1).to_numpy() if spec.by else [0]
    for own, fields in zip(positions[:, known], observe(block, spec), strict=True):
        curve = own[group]
        is_usable = np.full(len(block), curve >= 0)
        for name, (low, high) in curves.ranges.items():  # any fault puts a value outside these
            is_usable &= (fields[name] >= low[curve]) & (fields[name] <= high[curve])
        yield fields, curve, is_usable


def usable_rows(
    blocks: Iterator[pa.Table], spec: KernelSpec, curves: CurveStatistics
) -> Iterator[tuple[Fields, Any]]:
    """These curves' rows, with y and w in their units, and the curve of each row or of all."""
    y_unit, w_unit = curves.y_unit, curves.w_unit
    for block in blocks:
        for fields, curve, is_usable in curves_of_rows(block, spec, curves):
            if not is_usable.any():
                continue
            if not is_usable.all():
                fields = {name: values[is_usable] for name, values in fields.items()}
                curve = curve[is_usable] if spec.by else curve
            if "y" in fields:
                fields["y"] = fields["y"] / y_unit[curve]
            if "w" in fields:
                fields["w"] = np.maximum(fields["w"] / w_unit[curve], 1e-305)  # never 0
            yield fields, curve


@np.errstate(all="ignore")  # rows out of reach may overflow
def _sum(fields: Fields, curve: Any, binning: Binning, terms: dict[str, int]) -> KeyedTotals:
    (starts, locate), count = binning, len(fields["x"])
    parts = slices(count, IN_CACHE)
    located: Any = (locate(fields["x"][p], curve[p] if np.ndim(curve) else curve) for p in parts)
    if starts[-1] > max(count, IN_CACHE):  # most bins are empty, so number only the others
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
    kept = sums[0] > 0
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
