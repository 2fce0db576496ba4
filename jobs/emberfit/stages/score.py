"""score: a prediction and its interval for every new row, or the reason why there is none."""

from itertools import compress
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType
from upath import UPath

from emberfit.engine.paths import read_parquet, spark_path
from emberfit.errors import DataError
from emberfit.runs.files import write_json
from emberfit.runs.folder import Run, Summary
from emberfit.scoring.binding import load_model
from emberfit.scoring.card import FILE
from emberfit.scoring.export import destination, export
from emberfit.scoring.fleet import new_and_needed, with_earlier_rows
from emberfit.scoring.frames import map_tables
from emberfit.scoring.model import ADDED, LACKS_HISTORY, Model, output_name
from emberfit.spec.scoring import ScoringSpec
from emberfit.tables import ingested
from emberfit.tables.columns import PROBLEM, ROW
from emberfit.tables.expressions import column

MAX_UNSCORED = 0.5
"""Past this share, the fault is a column's and not a few cells'."""


def run(run: Run, out: UPath) -> Summary:
    spec = run.spec_as(ScoringSpec)
    target = destination(spec, run.folder.name)
    version, model = load_model(run.workspace, spec)
    rows = ingested.read_rows(run, "train")
    _refuse_shifted(run, model)
    _refuse_retyped(spec, model, rows)

    _predict(run, model, rows).write.parquet(spark_path(out / "predictions"))
    predictions = read_parquet(run.spark, out / "predictions")
    found = _survey(predictions, model)
    if found["lacking_units"]:
        raise model.missing_history(found["lacking_units"], found["lacking_example"])
    if target and found["rows"]:
        export(predictions, target, out / "_sorted")
    write_json(out / FILE, model.card)

    written = str(target) if target and found["rows"] else str(run.folder / "score" / "predictions")
    scored = found["rows"] - found["unscored"]
    by = f"version {version.number} of {spec.model}{' (of simulated data)' * version.simulated}"
    lines = [f"Scored {scored:,} row{'s' * (scored != 1)} with {by}: {written}"]
    if found["unscored"]:
        lines.append(f"Rows with no prediction: {found['unscored']:,}. See their `problem` column.")
    result = {"rows": found["rows"], "unscored": found["unscored"], "out": written}
    return found | {
        "target": model.pipeline.target,
        "simulated_model": version.simulated,
        "result": result | {"model_version": version.number},
        "headline": lines,
    }


def _refuse_shifted(run: Run, model: Model) -> None:
    """With no header, leaving the target out would give every later column another's name."""
    found, trained = list(ingested.profiles(run)), model.card.columns
    by_position = found == [f"c{at}" for at in range(len(found))]
    if by_position and len(found) != len(trained) and model.pipeline.target in found:
        raise DataError(
            f"{run.spec.data.train} has no header and {len(found)} columns, where training had "
            f"{len(trained)}. Say which they are, as in --set 'data.columns=[c1, c2]'."
        )


def _refuse_retyped(spec: ScoringSpec, model: Model, rows: DataFrame) -> None:
    """Ingest has set each cell that does not fit its column's type in training aside."""
    words = model.card.worded
    are_numbers = [
        F.bool_and(F.when(column(name).isNotNull(), column(name).try_cast("double").isNotNull()))
        for name in words
    ]
    first = F.min_by(PROBLEM, F.when(F.col(PROBLEM).isNotNull(), F.col(ROW)))
    found = rows.agg(F.count("*"), F.count(PROBLEM), first, *are_numbers).collect()[0]
    total, unreadable, first_problem, *numeric = found
    if unreadable > MAX_UNSCORED * total:
        raise DataError(
            f"{spec.data.train}: {unreadable:,} of {total:,} rows cannot be read as in training. "
            f"The first: {first_problem}. Restore the column's type, or train the model again."
        )
    if retyped := list(compress(words, numeric)):
        raise DataError(f"{spec.data.train}: {model.card.numbers_for_words(retyped[0])}")


def _predict(run: Run, model: Model, rows: DataFrame) -> DataFrame:
    """The new rows' own columns, then the estimates."""
    spec = run.spec_as(ScoringSpec)
    own = [field for field in rows.schema if field.name != PROBLEM]
    names = [field.name for field in own]
    renamed = list(map(output_name, names))
    schema = StructType()
    for name, field in zip(renamed, own, strict=True):
        schema.add(name, field.dataType)
    for name in ADDED:
        schema.add(name, "string" if name == "problem" else "double")

    def score(table: pa.Table) -> pa.Table:
        scored = model.score(table, spec.new_units)
        return pa.table([*table.select(names).columns, *scored.columns], [*renamed, *ADDED])

    def score_new(table: pa.Table) -> pa.Table:
        needed, new = new_and_needed(table, model)
        return score(needed).filter(new)

    if not model.is_fleet:
        return map_tables(rows, score, schema)
    rows, count = with_earlier_rows(run, model, rows)
    return map_tables(rows, score_new, schema, model.pipeline.unit, count)


def _survey(predictions: DataFrame, model: Model) -> dict[str, Any]:
    unit = column(output_name(model.pipeline.unit)) if model.pipeline.unit else F.lit(0)
    lacking = F.when(F.col("problem") == LACKS_HISTORY, unit)
    return (
        predictions.agg(
            F.count("*").alias("rows"),
            F.count("problem").alias("unscored"),
            F.avg("prediction").alias("mean"),
            F.avg(F.col("upper") - F.col("lower")).alias("width"),
            F.size(F.collect_set(lacking)).alias("lacking_units"),
            F.min(lacking).alias("lacking_example"),
        )
        .collect()[0]
        .asDict()
    )
