"""score: a prediction and its interval for every new row, or the reason why there is none."""

from collections.abc import Iterator
from dataclasses import replace
from operator import add

import numpy as np
from upath import UPath

from emberfit.dataset.partitions import partition_path, read_partition, read_schema, write_partition
from emberfit.errors import DataError
from emberfit.ingest.changes import fingerprint
from emberfit.ingest.lives.labels import EVENTS
from emberfit.ingest.scan import ORIGINAL
from emberfit.registry.models import Version
from emberfit.results.scoring import ScoreResult
from emberfit.runs.run import Run
from emberfit.scoring.binding import load_model
from emberfit.scoring.export import destination, export, is_csv
from emberfit.scoring.fleet import SCORED_ROWS, FleetRows, score_fleet
from emberfit.scoring.model import Model
from emberfit.scoring.predictions import Predictions, Totals
from emberfit.spec.scoring import ScoringSpec
from emberfit.storage.files import remove


def run(run: Run, out: UPath) -> ScoreResult:
    spec, scratch = run.spec_as(ScoringSpec), out / "scratch"
    target = destination(spec, run.folder.name)
    version, model = load_model(run.workspace, spec)
    _check_not_shifted(run, model)

    fleet = _fleet_rows(run, spec) if model.is_fleet else None
    model = replace(model, threads=_threads(run, fleet))
    if spec.explain:
        model = model.explaining()

    scratch.mkdir()
    predictions = _predictions(run, model, out, scratch if target and is_csv(target) else None)
    if fleet:
        found, soonest = score_fleet(run.executor, model, fleet, predictions, out)
    else:
        found, soonest = _score_table(run, model, predictions), []
    if not found.rows:  # so that the folder reads as an empty table
        write_partition(partition_path(predictions.folder, 0), predictions.schema.empty_table())
    elif target:
        export(target, predictions.schema, predictions.folder, predictions.csv)
    remove(scratch)
    model.signature.save(out)

    exported = str(target) if target and found.rows else None
    written = exported or str(run.folder / "score" / "predictions")
    scored = found.rows - found.unscored
    return ScoreResult(
        rows=found.rows,
        unscored=found.unscored,
        warnings=found.warned,
        mean=found.prediction_sum / scored if scored else None,
        width=found.width_sum / scored if scored else None,
        problems=[problem for _, problem in found.problems],
        first_warnings=[warning for _, warning in found.warnings],
        soonest=soonest,
        target=model.pipeline.target,
        simulated_model=version.simulated,
        exported={exported: fingerprint(exported)} if exported else {},
        out=written,
        model_version=version.number,
        headline=_headline(found, version, written),
    )


def still_holds(run: Run) -> bool:
    """The file that it wrote lies outside the run's folder, so it may have gone since."""
    return all(fingerprint(path) == was for path, was in run.read(ScoreResult).exported.items())


def _check_not_shifted(run: Run, model: Model) -> None:
    """With no header, leaving the target out would give every later column another's name."""
    found, trained = list(run.ingest.profiles), model.signature.columns
    by_position = found == [f"c{at}" for at in range(len(found))]
    if by_position and len(found) != len(trained) and model.pipeline.target in found:
        raise DataError(
            f"{run.spec.data.train} has no header and {len(found)} columns, where training had "
            f"{len(trained)}. Say which they are, as in --set 'data.columns=[c1, c2]'."
        )


def _threads(run: Run, fleet: FleetRows | None) -> int:
    """For each task, so that even one small file is scored on every core."""
    columns, partitions = len(run.ingest.columns), len(run.partitions("ingest", "train"))
    return run.executor.threads(fleet.tasks(columns) if fleet else partitions)


def _predictions(run: Run, model: Model, out: UPath, csv: UPath | None) -> Predictions:
    originals = run.partitions("ingest", ORIGINAL)
    return Predictions(
        partitions=list(zip(run.partitions("ingest", "train"), originals, strict=True)),
        original=read_schema(originals[0]),
        formats=run.ingest.lossless,
        added=model.outputs,
        folder=out / "predictions",
        csv=csv,
    )


def _score_table(run: Run, model: Model, predictions: Predictions) -> Totals:
    """Rows that need no others are scored where they lie."""

    def score(number: int) -> Iterator[Totals]:
        yield predictions.write(number, lambda rows: (np.ones(len(rows), bool), model.score(rows)))

    return run.executor.reduce(score, add, range(len(predictions.partitions)))


def _fleet_rows(run: Run, spec: ScoringSpec) -> FleetRows:
    count = sum(source.rows.kept for source in run.ingest.sources.values())
    scored, events = [], run.folder / "ingest" / EVENTS
    for other in _same_job(run) if spec.only_new else ():
        if rows := other.read(ScoreResult).rows:
            count += rows
            table = SCORED_ROWS if other.manifest.format > 1 else "predictions"
            scored += other.partitions("score", table)
    history = run.partitions("ingest", "test") if spec.data.test else []
    failures = read_partition(events) if events.exists() else None
    return FleetRows(history, scored, count, failures, spec.new_units)


def _same_job(run: Run) -> list[Run]:
    """The other runs that scored the same source with the same model."""

    def job(of: Run) -> tuple[object, ...]:
        spec = of.manifest.spec
        return spec.get("model"), spec.get("version"), spec["data"]["train"]

    return [own for own in run.others() if job(own) == job(run) and own.finished("score")]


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
