"""Each curve's x, y and w (weight), and the first pass, which finds their ranges."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emberfit.errors import DataError
from emberfit.ingest.formats.parquet import simple
from emberfit.kernels.table import InputTable, floats
from emberfit.spec.kernels import DensitySpec, KernelSpec, SmoothSpec

MAX_CURVES = 20_000
_LARGEST_X, _FAR = 1e300, 1e100

Fields = dict[str, np.ndarray]


@dataclass(frozen=True)
class CurveStatistics:
    """The usable rows of one column in one group, and the others' count by reason."""

    column: int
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


class KeyedTotals(NamedTuple):
    """Sums, least and greatest values, whose last axis runs over the keys."""

    keys: pa.Array
    sums: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def merge(self, other: "KeyedTotals") -> "KeyedTotals":
        at, keys = encode(pa.concat_arrays([self.keys, other.keys]))
        at, merged = at[len(self.keys) :], []
        ways = (np.add, 0), (np.minimum, np.inf), (np.maximum, -np.inf)
        for ours, theirs, (combine, empty) in zip(self[1:], other[1:], ways, strict=True):
            merged.append(both := np.full((*ours.shape[:-1], len(keys)), float(empty)))
            both[..., : len(self.keys)] = ours
            both[..., at] = combine(both[..., at], theirs)
        return KeyedTotals(keys, *merged)


def encode(keys: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each key's position among the distinct keys, and those in the order that they appear."""
    encoded = pc.dictionary_encode(keys, null_encoding="encode")
    return encoded.indices.to_numpy().astype(np.intp), encoded.dictionary


def observe(block: pa.Table, spec: KernelSpec) -> Iterator[Fields]:
    """The fields of each measured column in turn."""
    shared = {"x": spec.x if isinstance(spec, SmoothSpec) else None, "w": spec.weight}
    fields = {field: floats(block[name]) for field, name in shared.items() if name}
    for name in spec.measured():
        yield fields | {"y" if "x" in fields else "x": floats(block[name])}


def groups_of(block: pa.Table, by: str | None) -> tuple[Any, pa.Array]:
    """Each row's position among the block's groups, or just 0 if there is no `by`; and those."""
    if not by:
        return 0, pa.nulls(1, pa.bool_())
    if pa.types.is_floating(block[by].type) or pa.types.is_decimal(block[by].type):
        values = floats(block[by]) + 0.0  # which makes one group of 0 and −0
        return encode(pa.array(values, mask=~np.isfinite(values)))
    keys = block[by] if pa.types.is_integer(block[by].type) else simple(block[by])
    return encode(keys.combine_chunks())


def describe_curves(table: InputTable, spec: KernelSpec) -> list[CurveStatistics]:
    """In the order of their columns, then of their groups."""
    curves = _describe(table, spec, float(np.finfo(float).max))
    if not any(curve.rows and max(map(curve.size, "yw")) > _FAR for curve in curves):
        return curves
    # No one unit holds the squares of most rows and of a few that are 1e100 times as large.
    return [
        near
        if 2 * near.rows > every.rows
        and any(0 < near.size(field) < every.size(field) / _FAR for field in "yw")
        else every
        for every, near in zip(curves, _describe(table, spec, _FAR), strict=True)
    ]


def _describe(table: InputTable, spec: KernelSpec, largest: float) -> list[CurveStatistics]:
    def merge(first: KeyedTotals, second: KeyedTotals) -> KeyedTotals:
        _check_count(spec, (both := first.merge(second)).keys)
        return both

    if not (found := table.reduce(partial(map, partial(_totals, spec, largest)), merge)):
        return []
    names = ["x", *"y" * isinstance(spec, SmoothSpec), *"w" * bool(spec.weight)]
    reasons = list(_faults(dict.fromkeys(names, np.empty(0)), spec, largest))
    groups, curves = found.keys.to_pylist(), []
    for column, at in np.ndindex(len(spec.measured()), len(groups)):
        rows, *counts = map(int, found.sums[column, :, at])
        ends = zip(
            found.low[column, :, at].tolist(), found.high[column, :, at].tolist(), strict=True
        )
        left_out = dict(zip(reasons, counts, strict=True))
        ranges = dict(zip(names, ends, strict=True))
        curves.append(CurveStatistics(column, groups[at], rows, left_out, ranges))
    return sorted(curves, key=lambda curve: (curve.column, curve.group is None, curve.group))


def _totals(spec: KernelSpec, largest: float, block: pa.Table) -> KeyedTotals:
    group, keys = groups_of(block, spec.by)
    _check_count(spec, keys)
    columns = []
    for observed in observe(block, spec):
        fields, at = {name: observed[name] for name in "xyw" if name in observed}, group
        ends = {name: np.array([values.min(), values.max()]) for name, values in fields.items()}
        faults = list(_faults(ends, spec, largest).values())
        counts = np.zeros((1 + len(faults), len(keys)))
        if np.any(faults):  # else the ends have cleared every row
            at, usable = np.broadcast_to(group, len(block)), np.ones(len(block), bool)
            for count, fault in zip(
                counts[1:], _faults(fields, spec, largest).values(), strict=True
            ):
                count += np.bincount(at[usable & fault], minlength=len(keys))
                usable &= ~fault
            fields, at = {name: values[usable] for name, values in fields.items()}, at[usable]
        counts[0] = np.bincount(at, minlength=len(keys)) if np.ndim(at) else len(block)
        if not np.ndim(at):
            fields, at = ends, [0, 0]
        low = np.full((len(fields), len(keys)), np.inf)
        high = -low
        for values, least, greatest in zip(fields.values(), low, high, strict=True):
            np.minimum.at(least, at, values)
            np.maximum.at(greatest, at, values)
        columns.append((counts, low, high))
    return KeyedTotals(keys, *map(np.array, zip(*columns, strict=True)))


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


def _check_count(spec: KernelSpec, groups: pa.Array) -> None:
    if len(groups) * len(spec.measured()) > MAX_CURVES:
        raise DataError(
            f"Columns times groups come to more than {MAX_CURVES:,} curves. "
            "Group by a column with fewer values, or take fewer columns."
        )
