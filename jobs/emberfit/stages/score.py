"""score: a prediction and its interval for every new row, or the reason why there is none."""

from operator import add

from upath import UPath

from emberfit.engine.tasks import map_reduce
from emberfit.runs.files import remove, write_json
from emberfit.runs.folder import Run, Summary
from emberfit.runs.registry import Version
from emberfit.scoring.binding import load_model
from emberfit.scoring.card import FILE
from emberfit.scoring.changes import refuse_changed_input
from emberfit.scoring.export import destination, export, in_input_order
from emberfit.scoring.fleet import score_fleet
from emberfit.scoring.predictions import Predictions, Survey
from emberfit.spec.scoring import ScoringSpec
from emberfit.tables import ingested
from emberfit.tables.parts import list_parts, read_blocks, read_schema


def run(run: Run, out: UPath) -> Summary:
    spec = run.spec_as(ScoringSpec)
    target = destination(spec, run.folder.name)
    version, model = load_model(run.workspace, spec)
    refuse_changed_input(run, model)

    predictions = Predictions(model, read_schema(ingested.parts(run)[0]), out / "predictions")
    found = (score_fleet if model.is_fleet else _score_table)(run, predictions)
    if found.lacking:
        raise model.missing_history(len(found.lacking), min(found.lacking))
    if not found.rows:
        predictions.write(0, [])  # so that the folder reads as an empty table
    elif target:
        _export(run, predictions, found.rows, target)
    write_json(out / FILE, model.card)

    written = str(target if target and found.rows else run.folder / "score" / "predictions")
    counts, scored = {"rows": found.rows, "unscored": found.unscored}, found.rows - found.unscored
    return counts | {
        "mean": found.prediction_sum / scored if scored else None,
        "width": found.width_sum / scored if scored else None,
        "problems": [problem for _, problem in found.problems],
        "soonest": found.soonest,
        "target": model.pipeline.target,
        "simulated_model": version.simulated,
        "result": counts | {"out": written, "model_version": version.number},
        "headline": _headline(found, version, written),
    }


def _score_table(run: Run, predictions: Predictions) -> Survey:
    """Rows that need no others are scored where they lie, which keeps their order."""
    parts, model = ingested.parts(run), predictions.model

    def score(number: int) -> Survey:
        return predictions.write(number, ((t, model.score(t)) for t in read_blocks(parts[number])))

    spark = run.spark_for(ingested.row_count(run) * len(predictions.schema))
    return map_reduce(spark, score, add, range(len(parts)))


def _export(run: Run, predictions: Predictions, rows: int, target: UPath) -> None:
    parts, scratch = list_parts(predictions.folder), predictions.folder.with_name("_sorted")
    if predictions.model.is_fleet:
        parts = in_input_order(run.spark_for(rows * len(predictions.schema)), parts, rows, scratch)
    export(parts, target)
    remove(scratch)


def _headline(found: Survey, version: Version, written: str) -> list[str]:
    scored = found.rows - found.unscored
    by = f"version {version.number} of {version.name}{' (of simulated data)' * version.simulated}"
    lines = [f"Scored {scored:,} row{'s' * (scored != 1)} with {by}: {written}"]
    if found.unscored:
        lines.append(f"Rows with no prediction: {found.unscored:,}. See their `problem` column.")
    return lines
