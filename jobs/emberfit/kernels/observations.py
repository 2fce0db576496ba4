"""Each curve's x, y and w (weight), and the first pass, which finds their ranges."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from emberfit.errors import DataError
from emberfit.ingest.formats.parquet import simple
from emberfit.kernels.table import InputTable, KeyedTotals, encode, floats
from emberfit.spec.kernels import DensitySpec, KernelSpec, SmoothSpec

MAX_CURVES = 20_000
_LARGEST_X, _FAR = 1e300, 1e100

Fields = dict[str, np.ndarray]


@dataclass(frozen=True)
class CurveStatistics:
    """The usable rows of one column in one group, and the others' count by reason."""

    column: str
    group: Any
    rows: int
    left_out: dict[str, int]
    ranges: dict[str, tuple[float, float]]

    def size(self, field: str) -> float:
        return max(map(abs, self.ranges.get(field, [1])))

    @property
    def y_unit(self) -> float:
        """A power of two that keeps the squares of y well within a double. Usually 1."""
        exponent = math.frexp(self.size("y"))[1]
        return 2.0 ** (exponent - min(max(exponent, -64), 256))


def observe(block: pa.Table, spec: KernelSpec) -> Iterator[Fields]:
    """The fields of each measured column in turn, in the order x, y, w."""
    x = {"x": floats(block[spec.x])} if isinstance(spec, SmoothSpec) else {}
    w = {"w": floats(block[spec.weight])} if spec.weight else {}
    return (x | {"y" if x else "x": floats(block[name])} | w for name in spec.measured())


def groups_of(block: pa.Table, by: str | None) -> tuple[Any, pa.Array]:
    """Each row's position among the block's groups, or just 0 if there is no `by`; and those."""
    if not by:
        return 0, pa.nulls(1, pa.bool_())
    if pa.types.is_floating(block[by].type) or pa.types.is_decimal(block[by].type):
        values = floats(block[by]) + 0.0  # which makes one group of 0 and −0
        return encode(pa.array(values, mask=~np.isfinite(values)))
    keys = block[by] if pa.types.is_integer(block[by].type) else simple(block[by])
    return encode(keys.combine_chunks())


def describe_curves(table: InputTable) -> list[CurveStatistics]:
    """In the order of their columns, then of their groups."""
    curves = _describe(table, float(np.finfo(float).max))
    if not any(curve.rows and max(map(curve.size, "yw")) > _FAR for curve in curves):
        return curves
    # No one unit holds the squares of most rows and of a few that are 1e100 times as large.
    for at, near in enumerate(_describe(table, _FAR)):
        has_gap = any(0 < near.size(field) < curves[at].size(field) / _FAR for field in "yw")
        if has_gap and 2 * near.rows > curves[at].rows:
            curves[at] = near
    return curves


def _describe(table: InputTable, largest: float) -> list[CurveStatistics]:
    spec = table.spec

    def work(blocks: Iterator[pa.Table]) -> Iterator[KeyedTotals]:
        for block in blocks:
            group, keys = groups_of(block, spec.by)
            count = _count(spec, keys)
            columns = [_totals(each, group, count, spec, largest) for each in observe(block, spec)]
            yield KeyedTotals(keys, *map(np.array, zip(*columns, strict=True)))

    def merge(first: KeyedTotals, second: KeyedTotals) -> KeyedTotals:
        _count(spec, (both := first.merge(second)).keys)
        return both

    if not (found := table.reduce(work, merge)):
        return []
    names = ["x", *"y" * isinstance(spec, SmoothSpec), *"w" * bool(spec.weight)]
    reasons = list(_faults(dict.fromkeys(names, np.empty(0)), spec, largest))
    groups = sorted(enumerate(found.keys.to_pylist()), key=lambda g: (g[1] is None, g[1]))
    ends, curves = np.stack([found.low, found.high], axis=-1), []
    for (column, name), (at, group) in product(enumerate(spec.measured()), groups):
        rows, *counts = map(int, found.sums[column, :, at])
        left_out = dict(zip(reasons, counts, strict=True))
        ranges = dict(zip(names, map(tuple, ends[column, :, at].tolist()), strict=True))
        curves.append(CurveStatistics(name, group, rows, left_out, ranges))
    return curves


def _totals(fields: Fields, at: Any, groups: int, spec: KernelSpec, largest: float) -> list[Any]:
    """By group: the count of usable rows and of each fault, and each field's least and greatest."""
    ends = {name: np.array([values.min(), values.max()]) for name, values in fields.items()}
    faults, rows = _faults(ends, spec, largest), len(fields["x"])
    counts = np.zeros((1 + len(faults), groups))
    if np.any(list(faults.values())):  # else the ends have cleared every row
        at, usable = np.broadcast_to(at, rows), np.ones(rows, bool)
        for count, fault in zip(counts[1:], _faults(fields, spec, largest).values(), strict=True):
            count += np.bincount(at[usable & fault], minlength=groups)
            usable &= ~fault
        fields, at = {name: values[usable] for name, values in fields.items()}, at[usable]
    counts[0] = np.bincount(at, minlength=groups) if np.ndim(at) else rows
    fields, at = (fields, at) if np.ndim(at) else (ends, [0, 0])
    low, high = (np.full((len(fields), groups), end) for end in (np.inf, -np.inf))
    for values, least, greatest in zip(fields.values(), low, high, strict=True):
        np.minimum.at(least, at, values)
        np.maximum.at(greatest, at, values)
    return [counts, low, high]


def _faults(fields: Fields, spec: KernelSpec, largest: float) -> Fields:
    """The rows that cannot be used, by reason. The first reason that applies is counted."""
    missing = np.any([np.isnan(values) for values in fields.values()], axis=0)
    large = [np.abs(v) > (_LARGEST_X if name == "x" else largest) for name, v in fields.items()]
    faults = {"infinite": np.any(large, axis=0)}
    if spec.weight:
        faults["weight not above 0"] = (fields["w"] <= 0) & ~missing
    if isinstance(spec, DensitySpec) and any(map(math.isfinite, bounds := spec.bounds.limits)):
        faults["out of bounds"] = ((fields["x"] < bounds[0]) | (fields["x"] > bounds[1])) & ~missing
    return faults | {"missing": missing}


def _count(spec: KernelSpec, groups: pa.Array) -> int:
    if len(groups) * len(spec.measured()) > MAX_CURVES:
        raise DataError(
            f"Columns times groups come to more than {MAX_CURVES:,} curves. "
            "Group by a column with fewer values, or take fewer columns."
        )
    return len(groups)
