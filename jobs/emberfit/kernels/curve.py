"""Estimated curves, and how a run's curves are stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from upath import UPath

from emberfit.dataset.partitions import read_partition, read_schema, write_partition
from emberfit.kernels.ragged import Ragged
from emberfit.kernels.sketch import Sketch
from emberfit.storage.files import read_json
from emberfit.storage.result import StageResult

Points = dict[str, np.ndarray]
"""Columns of equal length, starting with `x` and `y`."""
Facts = dict[str, Any]
"""All but a curve's points, as JSON: its `column`, `group`, `bandwidth` and what else was found."""

CURVES, SKETCHES, SURFACES = "curves.parquet", "sketches.parquet", "surfaces.json"
_NAMES = ("column", "group", "bandwidth")
_LINES = 12


@dataclass(frozen=True)
class Curve:
    facts: Facts
    points: Points
    sketch: Sketch


@dataclass(frozen=True)
class CurveSet:
    facts: list[Facts]
    layout: Ragged
    points: Points
    sketch: Sketch

    def __len__(self) -> int:
        return len(self.facts)

    def __getitem__(self, at: int) -> Curve:
        own = slice(*self.layout.offsets[at : at + 2])
        points = {name: values[own] for name, values in self.points.items()}
        return Curve(self.facts[at], points, self.sketch.take(np.array([at])))

    def save(self, folder: UPath) -> None:
        """Two long tables, whose `curve` is a position among the facts."""
        names = {}
        for name in _NAMES:
            values = pa.array([facts[name] for facts in self.facts])
            values = values.cast(pa.string()) if pa.types.is_null(values.type) else values
            names[name] = values.take(self.layout.curve)
        points = {name: pa.array(v, mask=np.isnan(v)) for name, v in self.points.items()}
        write_partition(folder / CURVES, pa.table({"curve": self.layout.curve} | names | points))
        bins = {"curve": self.sketch.layout.curve} | self.sketch.columns
        if (self.sketch.y_unit != 1).any():
            bins["y_unit"] = self.sketch.layout.repeat(self.sketch.y_unit)
        write_partition(folder / SKETCHES, pa.table(bins))


def load_curves(folder: UPath, facts: list[Facts]) -> CurveSet:
    return CurveSet(facts, *load_points(folder, len(facts)), load_sketch(folder, len(facts)))


def load_points(folder: UPath, curves: int) -> tuple[Ragged, Points]:
    return _load(folder / CURVES, curves)


def load_sketch(folder: UPath, curves: int) -> Sketch:
    layout, columns = _load(folder / SKETCHES, curves)
    y_unit = columns.pop("y_unit")[layout.first] if "y_unit" in columns else None
    return Sketch.of(layout, y_unit, **columns)


def _load(path: UPath, curves: int) -> tuple[Ragged, Points]:
    names = [name for name in read_schema(str(path)).names if name not in _NAMES]
    table = read_partition(path, names)
    columns = {name: table[name].to_numpy() for name in names}
    return Ragged.of_curves(columns.pop("curve"), curves), columns


def records(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """From arrays or lists of equal length to plain rows."""
    lists = (v.tolist() if isinstance(v, np.ndarray) else v for v in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def label(facts: Facts, by: str | None) -> str:
    if by is None:
        return facts["column"]
    group = "missing" if facts["group"] is None else facts["group"]
    return f"{facts['column']} where {by} is {group}"


def skipped_lines(skipped: Sequence[Facts], by: str | None) -> list[str]:
    lines = [f"No curve for {label(each, by)}: {each['reason']}." for each in skipped[:_LINES]]
    return abridged(lines, len(skipped))


def abridged(lines: list[str], total: int) -> list[str]:
    """The first of so many lines."""
    return lines[:_LINES] + [f"… and {total - _LINES:,} more"] * (total > _LINES)


class CurvesResult(StageResult):
    """Of the density and smooth stages."""

    shown = {"rows", "reference", "skipped"}

    rows: dict[str, int]
    reference: dict[str, Any] | None
    skipped: list[Facts]
    curves: list[Facts]
    """Without their points, which lie in the stage's folder."""
    featured: list[dict[str, Any]] = []
    """For the few curves most worth a look: `curve`, its `history`, and the points `compared`."""
    has_surfaces: bool = False

    def output(self, folder: UPath) -> dict[str, Any]:
        """Points stay arrays, which cost nothing until they are written as JSON."""
        layout, points = load_points(folder, len(self.curves))
        lists = {name: layout.split(values) for name, values in points.items()}
        curves = [facts | own for facts, own in zip(self.curves, records(lists), strict=True)]
        surfaces = {"surfaces": read_json(folder / SURFACES)} if self.has_surfaces else {}
        return super().output(folder) | {"curves": curves} | surfaces
