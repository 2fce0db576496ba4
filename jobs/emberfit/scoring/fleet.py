"""Which of a fleet's rows are new, and where their units' earlier rows come from."""

from enum import IntEnum

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from emberfit.engine.paths import read_parquet
from emberfit.models.pipeline import OUTPUTS
from emberfit.runs.folder import Run
from emberfit.runs.history import other_runs
from emberfit.scoring.model import ADDED, Model, output_name
from emberfit.spec.scoring import ScoringSpec
from emberfit.tables import ingested
from emberfit.tables.columns import LIFE, PROBLEM
from emberfit.tables.expressions import column

_ORIGIN = "__origin"


class Origin(IntEnum):
    """Where several have a unit's row for one time, the first counts."""

    INPUT = 0
    HISTORY = 1
    SCORED = 2


def with_earlier_rows(run: Run, model: Model, rows: DataFrame) -> tuple[DataFrame, int]:
    """The input with the history and what earlier runs scored, and how many rows that makes."""
    spec = run.spec_as(ScoringSpec)
    count = sum(source["rows"]["kept"] for source in run.summary("ingest")["sources"].values())
    earlier = {Origin.HISTORY: ingested.read_rows(run, "test")} if spec.data.test else {}
    if spec.only_new and (runs := _same_job(run)):
        earlier[Origin.SCORED] = _scored_by(run, runs)
        count += sum(other.summary("score")["rows"] for other in runs)
    needed = {*model.card.types, model.failure, LIFE, PROBLEM}
    rows = rows.withColumn(_ORIGIN, F.lit(Origin.INPUT.value))
    for origin, frame in earlier.items():
        kept = [column(name) for name in frame.columns if name in needed]
        marked = frame.select(*kept, F.lit(origin.value).alias(_ORIGIN))
        rows = rows.unionByName(marked, allowMissingColumns=True)
    return rows, count


def new_and_needed(table: pa.Table, model: Model) -> tuple[pa.Table, np.ndarray]:
    """Of whole units' rows, those that scoring reads, each once, and which of them are new."""
    rows = model.keys(table).assign(
        origin=table[_ORIGIN].to_numpy(), sound=table[PROBLEM].is_null().to_numpy()
    )
    # A row that could not be scored is new again once it is mended; one with no keys always is.
    copies = rows.groupby(["unit", "time", "sound"])["origin"]
    new = (rows.origin == Origin.INPUT) & (copies.transform("max") != Origin.SCORED)
    first = ~rows.sort_values("origin").duplicated(["unit", "time", "sound"]).sort_index()
    history = first & rows.unit.isin(rows.unit[new]) & model.needs_history
    needed = (new | history).to_numpy()
    return table.filter(needed), new.to_numpy()[needed]


def _same_job(run: Run) -> list[Run]:
    """The other runs that scored rows of the same source with the same model."""

    def job(of: Run) -> tuple[object, ...]:
        spec = of.manifest.spec
        return spec.get("model"), spec.get("version"), spec["data"]["train"]

    return [
        other
        for other in other_runs(run)
        if job(other) == job(run) and other.finished("score") and other.summary("score")["rows"]
    ]


def _scored_by(run: Run, others: list[Run]) -> DataFrame:
    """Their output, in the form of ingested rows again."""
    folders = (other.folder / "score" / "predictions" for other in others)
    scored = read_parquet(run.spark, *folders).drop(*OUTPUTS)
    restored = {output_name(name): name for name in ADDED} | {"problem": PROBLEM}
    return scored.toDF(*(restored.get(name.casefold(), name) for name in scored.columns))
