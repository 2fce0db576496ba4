"""Each curve's x, y and w (weight), and the first pass, which finds their ranges."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emberfit.errors import DataError
from emberfit.ingest.formats.parquet import simple
from emberfit.kernels.table import InputTable, KeyedTotals, encode, floats
from emberfit.spec.kernels import KernelSpec, SmoothSpec

MAX_CURVES = 20_000
_LARGEST_X, _FAR = 1e300, 1e100
_FIRST_MONDAY = 4
"""In days since 1970. Cycles of time count from it, so that a week starts on Monday."""

Fields = dict[str, np.ndarray]


@dataclass(frozen=True)
class CurveStatistics:
    """For each curve, which is one column in one group: its usable rows, and the others' count."""

    keys: pa.Array
    """All groups, in order."""
    column: np.ndarray
    group: np.ndarray
    """Positions among the measured columns, and among the keys."""
    rows: np.ndarray
    left_out: dict[str, np.ndarray]
    """By reason."""
    ranges: dict[str, np.ndarray]
    """Each field's least and greatest values."""

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, at: np.ndarray) -> Self:
        left_out = {reason: counts[at] for reason, counts in self.left_out.items()}
        ranges = {name: ends[:, at] for name, ends in self.ranges.items()}
        own = self.column[at], self.group[at], self.rows[at]
        return type(self)(self.keys, *own, left_out, ranges)

    def names(self, spec: KernelSpec) -> dict[str, list[Any]]:
        columns, groups = spec.measured(), self.keys.to_pylist()
        return {
            "column": [columns[at] for at in self.column.tolist()],
            "group": [groups[at] for at in self.group.tolist()],
        }

    def size(self, field: str) -> np.ndarray:
        return np.abs(self.ranges.get(field, np.ones((2, len(self))))).max(axis=0)

    @property
    def y_unit(self) -> np.ndarray:
        """A power of two that keeps the squares of y well within a double. Usually 1."""
        exponent = np.frexp(self.size("y"))[1]
        return np.ldexp(1.0, exponent - np.clip(exponent, -64, 256))

    @property
    def w_unit(self) -> np.ndarray:
        return np.ldexp(0.5, np.frexp(self.size("w"))[1])

    @property
    def y_origin(self) -> np.ndarray:
        """A first guess at a typical y, to take from each before summing."""
        return np.clip(0, *self.ranges.get("y", (0, 0))) / self.y_unit


def field_names(spec: KernelSpec) -> list[dict[str, str]]:
    """For each measured column, the columns that are its x, y and w, in that order."""
    x = {"x": spec.x} if isinstance(spec, SmoothSpec) else {}
    w = {"w": spec.weight} if spec.weight else {}
    return [x | {"y" if x else "x": name} | w for name in spec.measured()]


def observe(block: pa.Table, spec: KernelSpec) -> Iterator[Fields]:
    """The fields of each measured column in turn."""
    for names in field_names(spec):
        fields = {field: floats(block[name]) for field, name in names.items()}
        if spec.period:
            x = fields["x"] - _FIRST_MONDAY * pa.types.is_temporal(block[names["x"]].type)
            with np.errstate(invalid="ignore"):  # twice, since just below 0 rounds to the period
                fields["x"] = np.where(np.isinf(x), x, x % spec.period % spec.period)
        yield fields


def groups_of(block: pa.Table, by: str | None) -> tuple[Any, pa.Array]:
    """Each row's position among the block's groups, or just 0 if there is no `by`; and those."""
    if not by:
        return 0, pa.nulls(1, pa.bool_())
    if pa.types.is_floating(block[by].type) or pa.types.is_decimal(block[by].type):
        values = floats(block[by]) + 0.0  # which makes one group of 0 and −0
        return encode(pa.array(values, mask=~np.isfinite(values)))
    keys = block[by] if pa.types.is_integer(block[by].type) else simple(block[by])
    return encode(keys.combine_chunks())


def recorded_curves(table: InputTable) -> CurveStatistics | None:
    """With no pass, if the columns' recorded ranges show what one would find."""
    spec = table.spec
    if spec.by or spec.period or not table.ranges.keys() >= set(spec.numeric_columns()):
        return None
    columns = field_names(spec)
    known = np.array([[table.ranges[name] for name in names.values()] for names in columns])
    low, high, present, missing = known.T
    ranges = dict(zip(columns[0], np.stack([low, high], axis=1), strict=True))
    faults = _faults(ranges, spec, _FAR)
    may_overlap = (missing > 0).sum(axis=0) > 1
    if np.any(list(faults.values())) or may_overlap.any() or (low[0] >= high[0]).any():
        return None
    none = np.zeros(len(columns), int)
    left_out = dict.fromkeys(faults, none) | {"missing": missing.max(axis=0).astype(int)}
    rows, keys = present.min(axis=0).astype(int), pa.nulls(1, pa.bool_())
    return CurveStatistics(keys, np.arange(len(columns)), none, rows, left_out, ranges)


def describe_curves(table: InputTable) -> CurveStatistics:
    """In the order of their columns, then of their groups."""
    curves = _describe(table, float(np.finfo(float).max))
    if not any((curves.size(field)[curves.rows > 0] > _FAR).any() for field in "yw"):
        return curves
    # No one unit holds the squares of most rows and of a few that are 1e100 times as large.
    near = _describe(table, _FAR)
    gaps = [(near.size(f) > 0) & (near.size(f) < curves.size(f) / _FAR) for f in "yw"]
    pick: Any = partial(np.where, np.any(gaps, axis=0) & (2 * near.rows > curves.rows))
    return replace(
        curves,
        rows=pick(near.rows, curves.rows),
        left_out={why: pick(near.left_out[why], n) for why, n in curves.left_out.items()},
        ranges={name: pick(near.ranges[name], ends) for name, ends in curves.ranges.items()},
    )


def _describe(table: InputTable, largest: float) -> CurveStatistics:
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
        raise DataError(f"{spec.data.train}: it has no rows.")
    names, order = field_names(spec)[0], pc.sort_indices(found.keys).to_numpy().astype(np.intp)
    reasons = _faults(dict.fromkeys(names, np.empty(0)), spec, largest)
    (rows, *counts), low, high = (np.hstack(list(each[..., order])) for each in found[1:])
    column, group = np.divmod(np.arange(len(rows)), len(order))
    left_out = {reason: count.astype(int) for reason, count in zip(reasons, counts, strict=True)}
    ranges = dict(zip(names, np.stack([low, high], axis=1), strict=True))
    return CurveStatistics(
        found.keys.take(order), column, group, rows.astype(int), left_out, ranges
    )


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
    if any(map(math.isfinite, bounds := spec.limits)):
        faults["out of bounds"] = ((fields["x"] < bounds[0]) | (fields["x"] > bounds[1])) & ~missing
    if spec.scale == "log":
        faults["not above 0"] = (fields["x"] <= 0) & ~missing
    return faults | {"missing": missing}


def _count(spec: KernelSpec, groups: pa.Array) -> int:
    if len(groups) * len(spec.measured()) > MAX_CURVES:
        raise DataError(
            f"Columns times groups come to more than {MAX_CURVES:,} curves. "
            "Group by a column with fewer values, or take fewer columns."
        )
    return len(groups)
