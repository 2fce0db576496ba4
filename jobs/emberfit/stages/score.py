"""score: a prediction and its interval for every new row, or the reason why there is none."""

from operator import add

import numpy as np
from upath import UPath

from emberfit.engine.tasks import map_reduce
from emberfit.errors import DataError
from emberfit.runs.files import remove, write_json
from emberfit.runs.folder import Run, Summary
from emberfit.runs.registry import Version
from emberfit.scoring.binding import load_model
from emberfit.scoring.card import FILE
from emberfit.scoring.export import destination, export, is_csv
from emberfit.scoring.fleet import score_fleet
from emberfit.scoring.model import Model
from emberfit.scoring.predictions import Predictions, Totals
from emberfit.spec.scoring import ScoringSpec
from emberfit.tables import ingested
from emberfit.tables.cells.column import Form
from emberfit.tables.fingerprints import fingerprint
from emberfit.tables.ingest.scan import ORIGINAL
from emberfit.tables.parts import list_parts, part_path, read_schema, write_part


def run(run: Run, out: UPath) -> Summary:
    spec, scratch = run.spec_as(ScoringSpec), out / "scratch"
    target = destination(spec, run.folder.name)
    version, model = load_model(run.workspace, spec)
    _check_not_shifted(run, model)

    scratch.mkdir()
    predictions = _predictions(run, out, scratch if target and is_csv(target) else None)
    if model.is_fleet:
        found, soonest = score_fleet(run, model, predictions, out)
    else:
        found, soonest = _score_table(run, model, predictions), []
    if not found.rows:  # so that the folder reads as an empty table
        write_part(part_path(predictions.folder, 0), predictions.schema.empty_table())
    elif target:
        export(target, predictions.schema, predictions.folder, predictions.csv)
    remove(scratch)
    write_json(out / FILE, model.card)

    exported = str(target) if target and found.rows else None
    written = exported or str(run.folder / "score" / "predictions")
    counts = {"rows": found.rows, "unscored": found.unscored, "warnings": found.warned}
    scored = found.rows - found.unscored
    return counts | {
        "mean": found.prediction_sum / scored if scored else None,
        "width": found.width_sum / scored if scored else None,
        "problems": [problem for _, problem in found.problems],
        "first_warnings": [warning for _, warning in found.warnings],
        "soonest": soonest,
        "target": model.pipeline.target,
        "simulated_model": version.simulated,
        "exported": {exported: fingerprint(exported)} if exported else {},
        "result": counts | {"out": written, "model_version": version.number},
        "headline": _headline(found, version, written),
    }


def still_holds(run: Run) -> bool:
    """The file that it wrote lies outside the run's folder, so it may have gone since."""
    return all(fingerprint(path) == was for path, was in run.summary("score")["exported"].items())


def _check_not_shifted(run: Run, model: Model) -> None:
    """With no header, leaving the target out would give every later column another's name."""
    found, trained = list(ingested.profiles(run)), model.card.columns
    by_position = found == [f"c{at}" for at in range(len(found))]
    if by_position and len(found) != len(trained) and model.pipeline.target in found:
        raise DataError(
            f"{run.spec.data.train} has no header and {len(found)} columns, where training had "
            f"{len(trained)}. Say which they are, as in --set 'data.columns=[c1, c2]'."
        )


def _predictions(run: Run, out: UPath, csv: UPath | None) -> Predictions:
    originals = list_parts(run.folder / "ingest" / ORIGINAL)
    return Predictions(
        parts=list(zip(ingested.parts(run), originals, strict=True)),
        original=read_schema(originals[0]),
        forms={name: Form(**form) for name, form in run.summary("ingest")["lossless"].items()},
        folder=out / "predictions",
        csv=csv,
    )


def _score_table(run: Run, model: Model, predictions: Predictions) -> Totals:
    """Rows that need no others are scored where they lie."""

    def score(number: int) -> Totals:
        return predictions.write(number, lambda rows: (np.ones(len(rows), bool), model.score(rows)))

    spark = run.spark_for(ingested.row_count(run) * len(predictions.schema))
    return map_reduce(spark, score, add, range(len(predictions.parts)))


def _headline(found: Totals, version: Version, written: str) -> list[str]:
    scored = found.rows - found.unscored
    by = f"version {version.number} of {version.name}{' (of simulated data)' * version.simulated}"
    lines = [f"Scored {scored:,} row{'s' * (scored != 1)} with {by}: {written}"]
    if found.unscored:
        lines.append(f"Rows with no prediction: {found.unscored:,}. See their `problem` column.")
    if found.warned:
        first = found.warnings[0][1]
        lines.append(f"Rows with a `warning`: {found.warned:,}. The first: {first}.")
    return lines
