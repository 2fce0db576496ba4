"""Assign every row to training, validation or test, and lay the rows out for the later stages."""

from collections import Counter
from math import ceil, log2
from operator import add
from typing import Literal

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from upath import UPath

from emberfit.engine.paths import spark_path
from emberfit.engine.tasks import map_reduce
from emberfit.errors import DataError
from emberfit.runs.folder import Run, Summary
from emberfit.spec.regression import RegressionSpec
from emberfit.tables import splits
from emberfit.tables.columns import LIFE, UNCAPPED, Profile
from emberfit.tables.expressions import column
from emberfit.tables.ingested import profiles, read_rows
from emberfit.tables.parts import (
    CELL,
    KEY,
    NO_LABEL,
    SERIES,
    SIDES,
    Plan,
    list_parts,
    read_part,
)
from emberfit.tables.roles import Roles, assign_roles

PART_VALUES = 4_000_000
"""About the most values in one file, which one task holds in memory."""
DEFAULT_FOLDS = 5
FEWEST_DATES = 5
"""An undeclared date column with fewer values is a kind of category, not a timeline."""
ENOUGH_VALIDATION = {"unit": 200, "time": 2000, "row": 2000}
"""With fewer units or rows than this, one validation set is too noisy to choose a model on."""

By = Literal["unit", "time", "row"]
Columns = dict[str, Profile]


def run(run: Run, out: UPath) -> Summary:
    spec, columns = run.spec_as(RegressionSpec), profiles(run)
    count = run.summary("ingest")["sources"]["train"]["rows"]["kept"]
    roles = assign_roles(spec, columns, count)
    identity = {name: columns[name].type for name in (spec.data.unit, spec.data.time) if name}
    key_columns = roles.inputs | identity
    rows = _keyed(read_rows(run, "train"), spec, splits.row_key(key_columns), "train")
    test_file = bool(spec.data.test) and run.summary("ingest")["sources"]["test"]["labelled"]

    by, positions = _positions(rows, spec, columns, roles, count)
    shares = _shares(spec, by, len(positions.sample), test_file)
    cutoffs = positions.cutoffs(shares)
    rows = positions.rows.withColumn(CELL, _cell(spec, by, cutoffs)).drop(splits.POSITION)
    if test_file:
        test = _keyed(read_rows(run, "test"), spec, splits.row_key(key_columns), "test")
        block = F.lit(len(cutoffs))
        cell = splits.cell_code(block, block, _in_service(spec), column(spec.target))
        rows = rows.unionByName(test.withColumn(CELL, cell), allowMissingColumns=True)
    _write(rows, spec, count * len(columns), out / "rows")

    counts = map_reduce(run.spark, _count_cells, add, list_parts(out / "rows"))
    del counts[NO_LABEL]
    plan = Plan(by=by, validation_block=len(shares) - 2, counts=dict(sorted(counts.items())))
    _check(plan, spec, positions)
    sides = {side: plan.rows(plan.cells(side)) for side in SIDES}
    method = positions.method + (f"; tested on {spec.data.test}" if test_file else "")
    sizes = ", ".join(f"{rows:,} {side}" for side, rows in sides.items())
    return {
        "plan": plan,
        "method": method,
        "test_file": test_file,
        "inputs": roles.inputs,
        "left_out": roles.left_out,
        "key_columns": key_columns,
        "folds": len(plan.folds()),
        "labels_after_cutoff": sides["train"] + sides["validation"] - plan.rows(plan.final().train),
        "result": {"rows": run.summary("ingest")["rows"] | sides, "split": by},
        "headline": [f"Split {method}: {sizes} rows"],
    }


def _keyed(rows: DataFrame, spec: RegressionSpec, key: Column, source: str) -> DataFrame:
    """The source is part of a series, since a test file may number its units from 1 again."""
    added = {KEY: key}
    if spec.data.unit:
        life = F.col(LIFE) if spec.data.life else F.lit(0)
        added[SERIES] = F.xxhash64(F.lit(source), column(spec.data.unit).cast("string"), life)
    return rows.withColumns(added)


def _positions(
    rows: DataFrame, spec: RegressionSpec, columns: Columns, roles: Roles, count: int
) -> tuple[By, splits.Positions]:
    data, by = spec.data, spec.split.by
    splitter = splits.Splitter(rows, spec.target, count - columns[spec.target].nulls, spec.seed)
    if data.unit and by in ("auto", "unit"):
        some_running = data.life and not data.life.all_failed
        by_unit = splitter.by_unit_and_outcome if some_running else splitter.by_unit
        return "unit", by_unit(data.unit, columns[data.unit].distinct or 0)
    if by != "row" and (time := data.time or _date_column(spec, columns, count)):
        positions = splitter.by_time(time, columns[time].type)
        if data.time or by == "time" or len(np.unique(positions.sample)) >= FEWEST_DATES:
            return "time", positions
    if by == "time":
        raise DataError(f"split.by: {data.train} has no date column. Name one in data.time.")
    if data.unit:
        raise DataError("split.by: row would put one unit on both sides. Use unit or time.")
    return "row", splitter.by_row(list(roles.inputs))


def _date_column(spec: RegressionSpec, columns: Columns, count: int) -> str | None:
    """The first date column that varies and that nearly every row has."""
    for name, profile in columns.items():
        dated = profile.type in ("date", "timestamp") and profile.min != profile.max
        if dated and profile.nulls <= 0.05 * count and spec.uses(name):
            return name
    return None


def _shares(spec: RegressionSpec, by: By, size: int, test_file: bool) -> list[float]:
    """The share of each training block, then of the validation and the test block."""
    split = spec.split
    test = 0.0 if test_file else max(split.test, 1 / max(size, 1))
    train = 1 - split.validation - test
    folds = split.folds
    if folds is None:
        folds = 0 if size * split.validation >= ENOUGH_VALIDATION[by] else DEFAULT_FOLDS
    blocks = folds + 1 if by == "time" or not folds else folds  # the earliest block only trains
    return [*[train / blocks] * blocks, split.validation, test]


def _cell(spec: RegressionSpec, by: By, cutoffs: list[float]) -> Column:
    position, label = F.col(splits.POSITION), column(spec.target)
    block = known = splits.block_of(position, cutoffs)
    if by == "time" and spec.data.life:
        # A life is known once the unit has failed, or has outlived the cap.
        known = splits.block_of(position + label, cutoffs)
    return splits.cell_code(block, known, _in_service(spec), label)


def _in_service(spec: RegressionSpec) -> Column:
    return F.col(UNCAPPED).between(*spec.in_service) if spec.in_service else F.lit(True)


def _write(rows: DataFrame, spec: RegressionSpec, values: int, folder: UPath) -> None:
    """Files and their order depend on the data alone, so every cluster fits the same model."""
    parts = 2 ** max(1, ceil(log2(values / PART_VALUES)))
    ties = [F.col(KEY), column(spec.target)]
    if spec.data.unit:
        time = [column(spec.data.time)] if spec.data.time else []
        rows = rows.repartition(parts, SERIES).sortWithinPartitions(SERIES, *time, *ties)
    else:
        rows = rows.repartition(parts, KEY, CELL).sortWithinPartitions(CELL, *ties)
    rows.write.parquet(spark_path(folder))


def _count_cells(part: str) -> Counter[int]:
    codes, counts = np.unique(read_part(part, [CELL])[CELL].to_numpy(), return_counts=True)
    return Counter(dict(zip(codes.tolist(), counts.tolist(), strict=True)))


def _check(plan: Plan, spec: RegressionSpec, positions: splits.Positions) -> None:
    folds = plan.folds()
    if len(folds) < (spec.split.folds or 1) or not plan.cells("test"):
        things = {"unit": "units", "time": "distinct times", "row": "distinct rows"}[plan.by]
        sides = ", ".join(f"{plan.rows(plan.cells(side)):,} {side}" for side in SIDES)
        raise DataError(
            f"{spec.data.train}: too few {things} ({len(np.unique(positions.sample)):,}) to split "
            f"{positions.method}. That gives {sides} rows and {len(folds)} usable folds. "
            "Add data, or change split.by, split.folds or the shares."
        )
