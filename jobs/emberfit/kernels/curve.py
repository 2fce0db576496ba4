"""An estimated curve, and how a run's curves are stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from upath import UPath

from emberfit.dataset.partitions import read_partition, write_partition
from emberfit.kernels.sketch import Sketch
from emberfit.storage.result import StageResult

Points = dict[str, np.ndarray]
"""Columns of equal length, starting with `x` and `y`."""


@dataclass
class Curve:
    column: str
    group: Any
    bandwidth: float
    points: Points
    sketch: Sketch
    facts: dict[str, Any]
    """What else was found, as JSON."""
    compared: Points = field(default_factory=dict)
    """This curve and its `reference` on one grid, if it has one."""

    def describe(self) -> dict[str, Any]:
        """All but its points, which would make a summary of many curves slow to read."""
        names = {"column": self.column, "group": self.group, "bandwidth": self.bandwidth}
        return names | self.facts


def label(column: str, group: Any, by: str | None) -> str:
    if by is None:
        return column
    return f"{column} where {by} is {'missing' if group is None else group}"


def save_curves(folder: UPath, curves: Sequence[Curve]) -> None:
    """Three long tables, whose `curve` is a position in the task's summary."""
    points = _stack([curve.points for curve in curves])
    for at, name in enumerate(("column", "group", "bandwidth"), start=1):
        values = pa.array([getattr(curve, name) for curve in curves])
        values = values.cast(pa.string()) if pa.types.is_null(values.type) else values
        points = points.add_column(at, name, values.take(points["curve"]))
    tables = {"curves": points, "sketches": _stack([curve.sketch.columns for curve in curves])}
    if any(curve.compared for curve in curves):
        tables["compared"] = _stack([curve.compared for curve in curves])
    for name, table in tables.items():
        write_partition(folder / f"{name}.parquet", table)


def load_curves(folder: UPath, described: list[dict[str, Any]]) -> list[Curve]:
    names = ("curves", "sketches", "compared")
    parts = [_unstack(folder / f"{name}.parquet", len(described)) for name in names]
    curves = []
    for entry, points, bins, compared in zip(described, *parts, strict=True):
        facts = dict(entry)
        column, group, bandwidth = map(facts.pop, ("column", "group", "bandwidth"))
        sketch = Sketch.of_columns(bins)
        curves.append(Curve(column, group, bandwidth, points, sketch, facts, compared))
    return curves


def with_points(folder: UPath, described: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The stored curves as JSON, whole."""
    every = _unstack(folder / "curves.parquet", len(described))
    return [
        entry | {n: pa.array(v, mask=~np.isfinite(v)).to_pylist() for n, v in points.items()}
        for entry, points in zip(described, every, strict=True)
    ]


def _stack(parts: Sequence[Points]) -> pa.Table:
    filled = [part for part in parts if part]
    columns = {name: np.concatenate([part[name] for part in filled]) for name in filled[0]}
    curve = np.repeat(np.arange(len(parts)), [len(part.get("x", ())) for part in parts])
    nulls_for_nan = {name: pa.array(values, from_pandas=True) for name, values in columns.items()}
    return pa.table({"curve": curve} | nulls_for_nan)


def _unstack(path: UPath, curves: int) -> list[Points]:
    if not path.exists():
        return [{} for _ in range(curves)]
    table = read_partition(path)
    others = ("curve", "column", "group", "bandwidth")
    columns = {name: table[name].to_numpy() for name in table.column_names if name not in others}
    ends = np.searchsorted(table["curve"].to_numpy(), np.arange(curves + 1))
    return [
        {name: values[start:stop] for name, values in columns.items() if stop > start}
        for start, stop in pairwise(ends)
    ]


class CurvesResult(StageResult):
    """Of the density and smooth stages."""

    shown = {"rows", "reference", "skipped"}

    rows: dict[str, int]
    reference: dict[str, Any] | None
    skipped: list[dict[str, Any]]
    curves: list[dict[str, Any]]
    """Without their points, which lie in the stage's folder."""

    def output(self, folder: UPath) -> dict[str, Any]:
        return super().output(folder) | {"curves": with_points(folder, self.curves)}
