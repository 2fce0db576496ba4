"""Which of a fleet's rows are new, and where their units' earlier rows come from."""

from collections.abc import Iterator
from enum import IntEnum
from math import ceil

import numpy as np
import pyarrow as pa

from emberfit.engine.shuffle import shuffle
from emberfit.models.pipeline import OUTPUTS
from emberfit.runs.folder import Run
from emberfit.runs.history import other_runs
from emberfit.scoring.model import ADDED, Model, output_name
from emberfit.scoring.predictions import Predictions, Survey
from emberfit.spec.scoring import ScoringSpec
from emberfit.tables import ingested
from emberfit.tables.columns import LIFE, PROBLEM
from emberfit.tables.hashing import row_keys
from emberfit.tables.parts import PART_VALUES, list_parts, read_blocks

ROWS_PER_TASK = 50_000
"""A fleet's features are many, so its tasks take few rows."""

_ORIGIN = "__origin"


class Origin(IntEnum):
    """Where several have a unit's row for one time, the first counts."""

    INPUT = 0
    HISTORY = 1
    SCORED = 2


def score_fleet(run: Run, predictions: Predictions) -> Survey:
    """Bring each unit's rows together from all origins, and score the new ones."""
    model, new_units = predictions.model, run.spec_as(ScoringSpec).new_units
    sources, rows = _sources(run)
    values = rows * len(predictions.input_schema)

    def read(source: tuple[str, Origin]) -> Iterator[tuple[pa.Table, np.ndarray]]:
        for table in read_blocks(source[0]):
            marked = _marked(table, source[1], model)
            yield marked, row_keys(marked, [str(model.pipeline.unit)])

    def score(bucket: int, table: pa.Table) -> Survey:
        needed, new = _new_and_needed(table, model)
        if not new.any():
            return Survey()
        estimates = model.score(needed, new_units)
        return predictions.write(bucket, [(needed.filter(new), estimates.filter(new))])

    buckets = max(2, ceil(rows / ROWS_PER_TASK), ceil(values / PART_VALUES))
    return sum(shuffle(run.spark_for(values), sources, read, score, buckets), Survey())


def _sources(run: Run) -> tuple[list[tuple[str, Origin]], int]:
    """The files of the input, the history and what earlier runs scored, and their rows in all."""
    spec, rows = run.spec_as(ScoringSpec), ingested.row_count(run)
    sources = [(part, Origin.INPUT) for part in ingested.parts(run)]
    if spec.data.test:
        sources += [(part, Origin.HISTORY) for part in ingested.parts(run, "test")]
        rows += ingested.row_count(run, "test")
    for other in _same_job(run) if spec.only_new else ():
        parts = list_parts(other.folder / "score" / "predictions")
        sources += [(part, Origin.SCORED) for part in parts]
        rows += other.summary("score")["rows"]
    return sources, rows


def _marked(table: pa.Table, origin: Origin, model: Model) -> pa.Table:
    """Earlier rows keep only the columns that the model reads."""
    if origin == Origin.SCORED:
        table = _as_ingested(table)
    if origin != Origin.INPUT:
        needed = {*model.card.types, model.failure, LIFE, PROBLEM}
        table = table.select([name for name in table.column_names if name in needed])
    return table.append_column(_ORIGIN, pa.repeat(origin.value, len(table)))


def _new_and_needed(table: pa.Table, model: Model) -> tuple[pa.Table, np.ndarray]:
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


def _as_ingested(predictions: pa.Table) -> pa.Table:
    rows = predictions.drop_columns(list(OUTPUTS))
    restored = {output_name(name): name for name in ADDED} | {"problem": PROBLEM}
    return rows.rename_columns([restored.get(name.casefold(), name) for name in rows.column_names])
