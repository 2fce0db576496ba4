"""Which of a fleet's rows are new, and where their units' earlier rows come from."""

from functools import reduce
from operator import and_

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

NEW = "__new"
"""Whether a row is to be written, or is only its unit's history."""


def with_history(run: Run, model: Model, rows: DataFrame) -> DataFrame:
    """The input, marked with NEW, and the other known rows of its units."""
    spec = run.spec_as(ScoringSpec)
    keys = [spec.data.unit or "", spec.data.time or ""]
    scored = _scored_before(run) if spec.only_new else None
    marked = rows.withColumn(NEW, F.lit(True)) if scored is None else _marked(rows, scored, keys)
    histories = [ingested.read_rows(run, "test") if spec.data.test else None, scored]
    needed = {*model.card.types, model.failure, LIFE}
    for history in histories:
        if history is not None and model.needs_history:
            sound = history.where(F.col(PROBLEM).isNull())
            sound = sound.select(*(column(name) for name in sound.columns if name in needed))
            unknown = _matching(sound, marked, keys, "left_anti")
            earlier = _matching(unknown, rows, keys[:1], "left_semi").withColumn(NEW, F.lit(False))
            marked = marked.unionByName(earlier, allowMissingColumns=True)
    return marked


def _scored_before(run: Run) -> DataFrame | None:
    """What this job's other runs wrote, for the same source and with the same model."""

    def job(of: Run) -> tuple[object, ...]:
        spec = of.manifest.spec
        return spec.get("model"), spec.get("version"), spec["data"]["train"]

    folders = [
        other.folder / "score" / "predictions"
        for other in other_runs(run)
        if job(other) == job(run) and other.finished("score") and other.summary("score")["rows"]
    ]
    if not folders:
        return None
    restored = {output_name(name): name for name in ADDED} | {"problem": PROBLEM}
    scored = read_parquet(run.spark, *folders).drop(*OUTPUTS)
    return scored.toDF(*(restored.get(name.casefold(), name) for name in scored.columns))


def _marked(rows: DataFrame, scored: DataFrame, keys: list[str]) -> DataFrame:
    """A row that could not be scored is new again once it is mended."""

    def identity(frame: DataFrame) -> DataFrame:
        return frame.withColumn("__sound", F.col(PROBLEM).isNull())

    matched = (identity(rows), identity(scored), [*keys, "__sound"])
    new = _matching(*matched, "left_anti").withColumn(NEW, F.lit(True))
    old = _matching(*matched, "left_semi").withColumn(NEW, F.lit(False))
    return new.unionByName(old).drop("__sound")


def _matching(rows: DataFrame, others: DataFrame, keys: list[str], how: str) -> DataFrame:
    theirs = others.select(*(column(key).alias(f"__other{at}") for at, key in enumerate(keys)))
    same = (column(key) == F.col(f"__other{at}") for at, key in enumerate(keys))
    return rows.join(theirs, reduce(and_, same), how)
