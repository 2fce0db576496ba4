"""Rows in the shape that every pass reads, and the first pass: a census of each curve's rows.

Columns are stacked and groups are keys, so a pass is one query however many curves there are.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_, or_
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from emberfit.errors import DataError

MAX_CURVES = 20_000

_LARGEST = {"x": 1e300, "y": 1e100, "w": 1e100}
"""Larger values count as infinite, since their sums and squares would be."""


@dataclass(frozen=True)
class Census:
    """The rows of one column in one group."""

    column: int
    group: Any
    rows: int
    """Those that can be used."""
    left_out: dict[str, int]
    """The others, counted by reason."""
    weight: float
    low: float
    high: float
    y_mean: float


@dataclass(frozen=True)
class Observations:
    """A frame of `x` and, where they apply, `y`, `w`, `column` (a position) and `group`."""

    frame: DataFrame
    fields: tuple[str, ...]
    bounds: tuple[float, float] = (-math.inf, math.inf)

    @classmethod
    def stack(
        cls,
        frame: DataFrame,
        measured: Sequence[Column],
        against: Column | None = None,
        weight: Column | None = None,
        group: Column | None = None,
        bounds: tuple[float, float] = (-math.inf, math.inf),
    ) -> Observations:
        """The measured columns, all doubles, become x; or y, if they are set `against` an x."""
        name = "x" if against is None else "y"
        optional = {"x": against, "w": weight, "group": group}
        shared = {field: value for field, value in optional.items() if value is not None}
        fields = [name] if len(measured) == 1 else ["column", name]
        values = measured[0] if len(measured) == 1 else F.posexplode(F.array(*measured))
        others = (value.alias(field) for field, value in shared.items())
        return cls(frame.select(values.alias(*fields), *others), (*fields, *shared), bounds)

    @property
    def keys(self) -> list[str]:
        return [field for field in ("column", "group") if field in self.fields]

    def census(self) -> list[Census]:
        """One pass. Curves come in the order of their columns, then of their groups."""
        usable, reasons = self._usable(), self._reasons()
        kept = {field: F.when(usable, F.col(field)) for field in self._numbers}
        totals = [
            F.count("*").alias("all"),
            F.count(kept["x"]).alias("rows"),
            F.min(kept["x"]).alias("low"),
            F.max(kept["x"]).alias("high"),
            *([F.sum(kept["w"]).alias("weight")] if "w" in kept else []),
            *([F.avg(kept["y"]).alias("y_mean")] if "y" in kept else []),
            *(F.count_if(test).alias(reason) for reason, test in reasons.items()),
        ]
        counted = self.frame.groupBy(*self.keys).agg(*totals)
        rows = (counted.limit(MAX_CURVES + 1) if "group" in self.keys else counted).toArrow()
        if len(rows) > MAX_CURVES:
            raise DataError(
                f"Columns times groups come to more than {MAX_CURVES:,} curves. "
                "Group by a column with fewer values, or take fewer columns."
            )
        rows = rows.sort_by([(key, "ascending") for key in self.keys]) if self.keys else rows
        return [_as_census(row, list(reasons)) for row in rows.to_pylist()]

    def with_settings(
        self, curves: Sequence[Census], settings: Sequence[dict[str, float]]
    ) -> DataFrame:
        """These curves' usable rows, each with its curve's settings and position, `curve`."""
        is_clean = not any(count for curve in curves for count in curve.left_out.values())
        usable = self.frame if is_clean else self.frame.where(self._usable())
        if not self.keys:
            constants = (F.lit(float(value)).alias(name) for name, value in settings[0].items())
            return usable.select("*", F.lit(0).alias("curve"), *constants)
        table = pa.table(
            {f"its_{key}": _keys([getattr(curve, key) for curve in curves]) for key in self.keys}
            | {name: [float(each[name]) for each in settings] for name in settings[0]}
            | {"curve": range(len(curves))}
        )
        same = [_same(key, has_nulls=table[f"its_{key}"].null_count > 0) for key in self.keys]
        return usable.join(broadcast(usable, table), same, "inner")

    @property
    def _numbers(self) -> list[str]:
        return [field for field in ("x", "y", "w") if field in self.fields]

    def _usable(self) -> Column:
        return reduce(and_, (~test for test in self._refusals().values()), self._finite())

    def _finite(self) -> Column:
        """NaN fails too, as Spark sorts it above infinity."""
        return reduce(and_, (F.abs(field) <= _LARGEST[field] for field in self._numbers))

    def _refusals(self) -> dict[str, Column]:
        diagnostics = {}
        if "w" in self.fields:
            diagnostics["weight not above 0"] = F.col("w") <= 0
        if any(map(math.isfinite, self.bounds)):
            diagnostics["out of bounds"] = ~F.col("x").between(*self.bounds)
        return diagnostics

    def _reasons(self) -> dict[str, Column]:
        """Tests of which a row that is left out meets one, unless it has a missing value."""
        too_large = (
            F.abs(field).between(math.nextafter(_LARGEST[field], math.inf), math.inf)
            for field in self._numbers
        )
        infinite = reduce(or_, too_large)
        reasons, so_far = {"infinite": infinite}, self._finite()
        for reason, test in self._refusals().items():
            reasons[reason] = so_far & test
            so_far &= ~test
        return reasons


def broadcast(beside: DataFrame, table: pa.Table) -> DataFrame:
    return F.broadcast(beside.sparkSession.createDataFrame(table))


def _same(key: str, *, has_nulls: bool) -> Column:
    """Equality under which null is a key too. Sail forgets `eqNullSafe` when a join follows."""
    ours, its = F.col(key), F.col(f"its_{key}")
    if has_nulls:
        ours, its = (
            F.coalesce(F.concat(F.lit("="), side.cast("string")), F.lit("")) for side in (ours, its)
        )
    return ours == its


def _keys(values: list[Any]) -> pa.Array:
    keys = pa.array(values)
    return keys.cast(pa.string()) if pa.types.is_null(keys.type) else keys


def _as_census(row: dict[str, Any], reasons: list[str]) -> Census:
    counts = {reason: row[reason] or 0 for reason in reasons}
    counts["missing"] = row["all"] - row["rows"] - sum(counts.values())
    return Census(
        column=row.get("column", 0),
        group=row.get("group"),
        rows=row["rows"],
        left_out=counts,
        weight=row.get("weight", row["rows"]),
        low=row["low"],
        high=row["high"],
        y_mean=row.get("y_mean", 0.0),
    )
