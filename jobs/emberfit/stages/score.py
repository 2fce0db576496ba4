"""score: a prediction and its interval for every new row, or the reason why there is none."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa
from upath import UPath

from emberfit.dataset.partitions import partition_path, read_partition, read_schema, write_partition
from emberfit.errors import DataError
from emberfit.ingest.cells.column import ColumnFormat
from emberfit.ingest.changes import fingerprint
from emberfit.ingest.lives.failures import TIME
from emberfit.ingest.lives.labels import EVENTS
from emberfit.ingest.scan import ORIGINAL
from emberfit.ingest.side_tables import tables as side_tables
from emberfit.ingest.window import Span
from emberfit.models.pipeline import OUTPUTS
from emberfit.registry.models import Version
from emberfit.results.scoring import LISTED, ScoreResult
from emberfit.runs.run import Run
from emberfit.scoring import drivers, latest, memory
from emberfit.scoring.binding import load_model
from emberfit.scoring.export import csv_rows, destination, export, is_csv
from emberfit.scoring.fleet import EarlierRows, FleetRows, FleetScorer
from emberfit.scoring.keys import find_column
from emberfit.scoring.log import LogEntry, Logged
from emberfit.scoring.memory import Memory
from emberfit.scoring.model import Model
from emberfit.scoring.predictions import EXAMPLES, Predictions, Totals
from emberfit.spec.scoring import ScoringSpec
from emberfit.stages import earlier
from emberfit.storage.files import remove, write_whole


def run(run: Run, out: UPath) -> ScoreResult:
    spec, scratch = run.spec_as(ScoringSpec), out / "scratch"
    target = destination(spec, run.folder.name)
    version, model = load_model(run.workspace, spec)
    _check_not_shifted(run, model)

    scratch.mkdir()
    csv = scratch if target and is_csv(target) else None
    log = _begin_log(run, version, model)
    if model.is_fleet:
        predictions, found, fleet = _score_fleet(run, model, out, None if spec.latest else csv, log)
    else:
        predictions, found = _score_table(run, model, out, csv, log)
        fleet = {"soonest": []}
    if not found.rows:  # so that the folder reads as an empty table
        write_partition(partition_path(predictions.folder, 0), predictions.schema.empty_table())
    table = latest.FOLDER if spec.latest else "predictions"
    exported = str(target) if target and (found.rows or spec.latest) else None
    if target and exported:
        schema = _list_for_export(out / table, csv) if spec.latest else predictions.schema
        export(target, schema, out / table, csv)
    remove(scratch)
    model.signature.save(out)
    if log:
        log.commit(found.logged)

    scored = found.rows - found.unscored
    result = ScoreResult(
        rows=found.rows,
        unscored=found.unscored,
        warnings=found.warned,
        logged=found.logged,
        mean=found.prediction_sum / scored if scored else None,
        width=found.width_sum / scored if scored else None,
        problems=[problem for _, problem in found.problems],
        first_warnings=[warning for _, warning in found.warnings],
        target=model.pipeline.target,
        simulated_model=version.simulated,
        exported={exported: fingerprint(exported)} if exported else {},
        out=exported or str(run.folder / "score" / table),
        model_version=version.number,
        **fleet,
    )
    return result.model_copy(update={"headline": _headline(result, version, spec)})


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


def _begin_log(run: Run, version: Version, model: Model) -> Logged | None:
    """Beside the key, it keeps the columns that the true values may come without."""
    if not (key := run.spec.data.key_columns):
        return None
    pipeline, profiles = model.pipeline, run.ingest.profiles
    dates = [name for name, kind in pipeline.key_columns.items() if kind in ("date", "timestamp")]
    wanted = [*key, pipeline.unit, pipeline.time, pipeline.exposure, *dates]
    entry = LogEntry(
        version=version.number,
        run_dir=version.run_dir,
        target=version.target,
        scored_at=datetime.now(UTC),
        key=key,
        columns=list(dict.fromkeys(filter(None, (find_column(own, profiles) for own in wanted)))),
        outputs=pipeline.outputs,
    )
    return Logged.begin(run.workspace, version.name, run.folder, entry)


def _ready(run: Run, model: Model, tasks: int) -> Model:
    """With threads for each task, so that even one small file is scored on every core."""
    model = replace(model, threads=run.executor.threads(tasks))
    return model.explaining() if run.spec_as(ScoringSpec).explain else model


def _predictions(
    run: Run, model: Model, out: UPath, csv: UPath | None, log: Logged | None
) -> Predictions:
    originals = run.partitions("ingest", ORIGINAL)
    return Predictions(
        partitions=list(zip(run.partitions("ingest", "train"), originals, strict=True)),
        original=read_schema(originals[0]),
        formats=run.ingest.lossless,
        added=model.outputs,
        folder=out / "predictions",
        csv=csv,
        log=log,
    )


def _score_table(
    run: Run, model: Model, out: UPath, csv: UPath | None, log: Logged | None
) -> tuple[Predictions, Totals]:
    """Rows that need no others are scored where they lie."""
    count = len(run.partitions("ingest", "train"))
    model = _ready(run, model, count)
    predictions = _predictions(run, model, out, csv, log)

    def score(number: int) -> Iterator[Totals]:
        yield predictions.write(number, lambda rows: (np.ones(len(rows), bool), model.score(rows)))

    return predictions, run.executor.reduce(score, add, range(count))


def _score_fleet(
    run: Run, model: Model, out: UPath, csv: UPath | None, log: Logged | None
) -> tuple[Predictions, Totals, dict[str, Any]]:
    """Also leaves the units' memory and the service list, and returns the result's own fields."""
    spec, ingested = run.spec_as(ScoringSpec), run.folder / "ingest"
    events = read_partition(ingested / EVENTS) if (ingested / EVENTS).exists() else None
    rows, covered = _fleet_rows(run, model, events)
    model = _ready(run, model, rows.tasks(len(run.ingest.columns)))
    predictions = _predictions(run, model, out, csv, log)
    schema, sides = read_schema(predictions.partitions[0][0]), ingested / side_tables.FOLDER
    scorer = FleetScorer(model, schema, events, sides, spec, out)
    totals, found = scorer.score(run.executor, rows, predictions)
    fields = {"soonest": [], "history_rows": found.learned}
    fields["units"] = sum(map(len, found.units))
    if found.units:
        ledger = earlier.new_ledger(run, covered, found.remembered)
        Memory(out / memory.FOLDER, ledger).save(pa.concat_tables(found.cutoffs), events)
        earlier.forget_old_memories(run)
        if model.life or spec.latest:
            fields |= _service_list(run, scorer, pa.concat_tables(found.units))
    elif spec.latest:
        raise DataError(f"{spec.data.train} has no rows, so there are no units to list.")
    return predictions, totals, fields


def _fleet_rows(run: Run, model: Model, events: pa.Table | None) -> tuple[FleetRows, list[str]]:
    """From the job's memory where that is enough. Also names the runs whose rows those cover."""
    count = sum(source.rows.kept for source in run.ingest.sources.values())
    history = run.partitions("ingest", "test") if "test" in run.ingest.sources else []
    if not (known := earlier.latest_memory(run)):
        runs = earlier.same_job(run)
        stored, more = earlier.stored_rows(runs)
        return FleetRows(history, stored, None, count + more), [own.folder.name for own in runs]
    read = [*run.partitions("ingest", "train"), *history]
    recalled = sorted(known.too_short_for(run.executor, read, model.key_columns, events))
    stored, more = earlier.stored_rows(earlier.same_job(run) if recalled else [])
    stored = [EarlierRows(own, None) for own in known.partitions] + stored
    count += known.ledger.rows + more * len(recalled) // len(known.cutoffs)
    return FleetRows(history, stored, recalled, count), earlier.runs_in(known)


def _service_list(run: Run, scorer: FleetScorer, units: pa.Table) -> dict[str, Any]:
    model, events, window = scorer.model, scorer.events, run.ingest.window
    if events is not None and window and pa.types.is_temporal(events[TIME].type):
        span = Span(window.column, window.start, window.end)  # later ones were not yet known
        events = events.filter(span.compare(events[TIME], ColumnFormat("timestamp"))[1])
    found = latest.ServiceList.of(model, units, events)
    named = scorer.drivers(run.executor, found.running(drivers.UNITS))
    listed = found.with_drivers(named, model.pipeline.outputs)
    path = partition_path(scorer.out / latest.FOLDER, 0)
    write_partition(path, latest.named_as_input(model, listed))
    shown = ["unit", "time", *model.pipeline.outputs, "status", "drivers"]
    return {
        "soonest": listed.select(shown)[:LISTED].to_pylist(),
        "in_service": len(listed),
        "out_of_service": len(found.out_of_service),
        "first_out_of_service": found.out_of_service[:EXAMPLES],
        "risks": model.pipeline.outputs[len(OUTPUTS) :],
    }


def _list_for_export(folder: UPath, csv: UPath | None) -> pa.Schema:
    listed = read_partition(partition_path(folder, 0))
    if csv:
        write_whole(csv / "0.csv", csv_rows(listed.columns, listed.schema).to_pybytes())
    return listed.schema


def _headline(found: ScoreResult, version: Version, spec: ScoringSpec) -> list[str]:
    scored = found.rows - found.unscored
    by = f"version {version.number} of {version.name}{' (of simulated data)' * version.simulated}"
    lines = [f"Scored {scored:,} row{'s' * (scored != 1)} with {by}: {found.out}"]
    if spec.latest:
        lines = [f"Listed {found.in_service:,} unit(s) in service with {by}: {found.out}"]
        if left_out := found.out_of_service:
            named = ", ".join(found.first_out_of_service) + ", …" * (left_out > EXAMPLES)
            lines.append(f"Left out {left_out:,} whose readings stopped long ago: {named}")
    where = " in the run's score/predictions" * spec.latest
    if found.unscored:
        lines.append(
            f"Rows with no prediction: {found.unscored:,}. See their `problem` column{where}."
        )
    if spec.data.key_columns and (keyless := scored - found.logged):
        lines.append(f"Rows left out of the log, since a part of their key is empty: {keyless:,}.")
    if found.warnings:
        first = found.first_warnings[0]
        lines.append(f"Rows with a `warning`{where}: {found.warnings:,}. The first: {first}.")
    return lines
