"""A candidate against the champion, on the candidate's test rows that the champion never saw."""

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import LongType, StructType
from upath import UPath

from emberfit.engine.paths import read_parquet
from emberfit.models.pipeline import Pipeline
from emberfit.runs.folder import Run
from emberfit.runs.gate import Contest
from emberfit.runs.manifest import MANIFEST
from emberfit.scoring.frames import map_tables
from emberfit.tables import ingested
from emberfit.tables.checks import alike
from emberfit.tables.columns import ColumnType
from emberfit.tables.hashing import row_keys
from emberfit.tables.parts import CELL, SERIES, Cell, Plan, numbers

_FAIR = "__fair"
_ITS_KEY = "__champions_key"
_BY_HAND = "The two cannot be compared, so only `emberfit promote` can replace it."


def hold_contest(run: Run, candidate: Pipeline, champion: Pipeline, champions_run: str) -> Contest:
    if not (UPath(champions_run) / "refit" / MANIFEST).exists():
        reason = f"The champion's run, {champions_run}, is gone with its record of training rows."
        return Contest(0, obstacle=f"{reason} {_BY_HAND}")
    if changed := _changed(run, champion.key_columns):
        reason = f"The champion needs the column {changed!r}, which is now missing or retyped."
        return Contest(0, obstacle=f"{reason} {_BY_HAND}")

    def squared_errors(table: pa.Table) -> pa.Table:
        fair, actual = table[_FAIR].to_numpy(), numbers(table[candidate.target])
        errors = [numbers(m.predict(table)["prediction"]) - actual for m in (candidate, champion)]
        sums = [[fair.sum()], *([np.square(error[fair]).sum()] for error in errors)]
        return pa.table(sums, ["rows", "candidate", "champion"])

    plan = Plan.model_validate(run.summary("split")["plan"])
    seen = read_parquet(run.spark, UPath(champions_run) / "refit" / "seen")
    rows = _test_rows(run, plan, seen, champion.key_columns)
    schema = "rows long, candidate double, champion double"
    unit = candidate.unit or champion.unit
    sums = map_tables(rows, squared_errors, schema, unit, plan.rows(plan.cells("test")))
    count, *squares = sums.groupBy().sum().collect()[0]
    return Contest(count, *((total / count) ** 0.5 for total in squares)) if count else Contest(0)


def _changed(run: Run, needed: dict[str, ColumnType]) -> str | None:
    """The first of the champion's columns that it could not read in this run's table."""
    now = ingested.profiles(run)
    changed = (n for n, kind in needed.items() if n not in now or not alike(now[n].type, kind))
    return next(changed, None)


def _test_rows(
    run: Run, plan: Plan, seen: DataFrame, key_columns: dict[str, ColumnType]
) -> DataFrame:
    """Test rows with the rest of their units' lives, marked where they are fair to both.

    As in the search, remaining life is judged on rows in service, not on the easy early ones.
    """
    rows = read_parquet(run.spark, run.folder / "split" / "rows")
    is_test = F.col(CELL).isin([code for code in plan.cells("test") if Cell.of(code).scored])
    if SERIES in rows.columns:
        rows = rows.join(rows.where(is_test).select(SERIES), SERIES, "left_semi")
    else:
        rows = rows.where(is_test)
    trained = seen.select(F.col("key").alias("__seen")).distinct()
    rows = _with_key(rows, key_columns).join(trained, F.col(_ITS_KEY) == F.col("__seen"), "left")
    was_seen = F.col("__seen").isNotNull()
    if plan.by == "unit":  # a model that trained on a part of a life knows that life
        was_seen = F.max(was_seen).over(Window.partitionBy(SERIES))
    return rows.withColumn(_FAIR, is_test & ~was_seen)


def _with_key(rows: DataFrame, key_columns: dict[str, ColumnType]) -> DataFrame:
    def add(table: pa.Table) -> pa.Table:
        return table.append_column(_ITS_KEY, pa.array(row_keys(table, key_columns)))

    return map_tables(rows, add, StructType(list(rows.schema)).add(_ITS_KEY, LongType()))
