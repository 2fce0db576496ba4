"""monitor: how right the logged predictions were, beside what training promised."""

from math import inf

from upath import UPath

from emberfit.dataset.partitions import read_blocks
from emberfit.errors import DataError, did_you_mean
from emberfit.monitoring.findings import Finding, find
from emberfit.monitoring.limits import Limits
from emberfit.monitoring.matching import Matched, Matcher
from emberfit.monitoring.measures import Measure
from emberfit.monitoring.timeline import Timeline
from emberfit.monitoring.training import HeldOut, TrainingRows
from emberfit.registry.models import ModelRegistry
from emberfit.report import live
from emberfit.results.monitor import LatestCheck, Matching, MonitorResult
from emberfit.runs.run import Run
from emberfit.scoring.keys import find_column
from emberfit.scoring.log import Logged
from emberfit.spec.monitor import MonitorSpec
from emberfit.stages.monitored import Monitored, training_rows, training_run

MOST_VERSIONS = 10
"""Each one's training rows are read, to tell which rows it learned from."""


def run(run: Run, out: UPath) -> MonitorResult:
    spec = run.spec_as(MonitorSpec)
    monitored, key = Monitored.open(run.workspace, spec), spec.data.key_columns
    _check_has_readings(run, monitored)
    runs = _training_runs(monitored, key)
    log = [own for own in monitored.logged_by(key) if own.entry.run_dir in _folders(runs)]
    matcher = _matcher(run, monitored, log, {n: training_rows(own) for n, own in runs.items()})
    rows = sum(own.ingest.rows.kept for own in (run, *runs.values()))
    rows += sum(own.entry.rows for own in log)
    matched = matcher.match(run.executor, run.partitions("ingest", "train"), log, rows, out)
    counts = Matching(**matched.counts)
    _check_matching(run, counts, log)
    result = MonitorResult(
        model_version=matcher.version,
        key=key,
        period=matcher.timeline.name,
        is_dated=matcher.timeline.is_dated,
        by=matcher.group,
        matching=counts,
        live=_findings(run, monitored, matcher, matched),
        notes=_notes(matcher, len(monitored.log) - len(log)),
    )
    words = {"headline": live.headline(result, spec.model), "alert": live.alert(result, spec.model)}
    result = result.model_copy(update=words)
    if not run.manifest.trigger.backfill and _judges_champion(run, monitored):
        place = {"job": spec.name, "folder": run.folder.name, "at": run.manifest.created}
        LatestCheck(**place, result=result).save(run.workspace, spec.model)
    return result


def _judges_champion(run: Run, monitored: Monitored) -> bool:
    registry = ModelRegistry(run.workspace, run.spec_as(MonitorSpec).registry.uri)
    return registry.champion(monitored.version.name) == monitored.version


def _training_runs(monitored: Monitored, key: list[str]) -> dict[int, Run]:
    """Of the judged version, and of those that have scored most recently."""
    runs = {monitored.version.number: monitored.training}
    recent = ((own.entry.version, own.entry.run_dir) for own in monitored.logged_by(key)[::-1])
    for version, folder in dict.fromkeys(recent):
        is_wanted = version not in runs and len(runs) < MOST_VERSIONS
        if is_wanted and (found := training_run(monitored.workspace, folder)):
            runs[version] = found
    return runs


def _folders(runs: dict[int, Run]) -> set[str]:
    return {str(own.folder) for own in runs.values()}


def _matcher(
    run: Run, monitored: Monitored, log: list[Logged], trainings: dict[int, TrainingRows]
) -> Matcher:
    data, split, version = run.spec.data, monitored.split, monitored.version.number
    measures, training = Measure.all_of(split.target, data.life), trainings[version]
    at_hand = [*run.ingest.profiles, *(log[-1].entry.columns if log else ())]
    time = split.time if find_column(split.time, at_hand) else None
    # A numbered time is a calendar too, unless all units start together, when it is their age.
    is_calendar = training.end < inf or bool(monitored.model.signature.starts.by_unit)
    timeline, now = Timeline(), inf
    if time and is_calendar:
        sizes, profile = split.plan.sizes(), monitored.training.ingest.profiles[time]
        held_out = sum(rows for subset, rows in sizes.items() if subset in training.held_out)
        timeline = Timeline.of(profile, sum(sizes.values()), held_out, measures[0].horizon or 0)
    if data.life and is_calendar:
        now = run.ingest.profiles[str(data.time)].max or 0
    columns = {"column": str(data.target), "weight": data.weight}
    return Matcher(
        version=version,
        trainings=trainings,
        key=data.key_columns,
        target=split.target.model_copy(update=columns),
        measures=measures,
        timeline=timeline,
        time=time,
        group=_group(run.spec_as(MonitorSpec), monitored, at_hand),
        unit=monitored.spec.data.unit if data.life or split.plan.by == "unit" else None,
        now=now,
    )


def _group(spec: MonitorSpec, monitored: Monitored, at_hand: list[str]) -> str | None:
    """By default as in training, or else the part of the key that has the fewest values."""
    if spec.by and not find_column(spec.by, at_hand):
        choices = did_you_mean(spec.by, at_hand)
        raise DataError(f"by: neither {spec.data.train} nor the log has {spec.by!r}. {choices}")
    trained, profiles, key = monitored.spec, monitored.training.ingest.profiles, spec.data.key or []
    parts = [name for name in key if name in profiles and name != monitored.split.time]
    parts = sorted(parts, key=lambda name: profiles[name].distinct or inf) * (len(key) > 1)
    names = spec.by, trained.evaluate.by, trained.data.unit, *parts
    return next((name for name in names if find_column(name, at_hand)), None)


def _findings(run: Run, monitored: Monitored, matcher: Matcher, matched: Matched) -> list[Finding]:
    if not matched.measures:
        return []
    training, timeline = matcher.trainings[matcher.version], matcher.timeline
    held_out = HeldOut(training, monitored.split.target, matcher.measures, timeline, matcher.unit)
    findings, tolerance = [], run.spec_as(MonitorSpec).tolerance
    for measure, sums in zip(matcher.measures, held_out.sums(run.executor), strict=True):
        if not len(sums):
            raise DataError(
                f"{measure.output} cannot be judged: training followed none of its held-out rows "
                f"for {measure.horizon:g}. Train on a longer history, or with a shorter horizon."
            )
        limits, found = Limits.of(measure, sums, tolerance), matched.measures[measure.output]
        findings.append(find(limits, sums, found, timeline, matcher.version))
    return findings


def _check_has_readings(run: Run, monitored: Monitored) -> None:
    """A table of failures has a unit and a time too, and would pass for a few readings."""
    data, model = run.spec.data, monitored.model
    sensors = set(model.inputs) - set(model.key_columns)
    has_readings = any(find_column(name, run.ingest.profiles) for name in sensors)
    if data.life and data.life.events and sensors and not has_readings:
        raise DataError(
            f"{data.train} has none of the model's readings, such as {min(sensors)!r}. Give the "
            "readings, which show how long each unit ran. Failures are read from "
            f"{data.life.events}, or from --set data.life.events=FILE."
        )


def _check_matching(run: Run, counts: Matching, log: list[Logged]) -> None:
    data, rows = run.spec.data, run.ingest.rows.kept
    key, most = ", ".join(data.key_columns), data.max_rejected * rows
    if counts.invalid > most:
        raise DataError(
            f"{data.train}: {counts.invalid:,} of {rows:,} rows have a key, a weight or a value of "
            f"{data.target!r} that cannot be read, or that this model's target cannot take. "
            "Correct them, list the codes in data.missing, or raise data.max_rejected."
        )
    if (repeated := counts.conflicting + counts.ambiguous) > most:
        raise DataError(
            f"data.key ({key}) does not identify a row: {repeated:,} of the {rows:,} rows of "
            f"{data.train} share it with another true value, or had several predictions in one "
            "scoring run. Score with more columns in data.key."
        )
    if counts.unmatched and log and not (counts.matched or counts.learned):
        ours = _first_key(run.partitions("ingest", "train"), data.key_columns)
        theirs = _first_key(log[-1].partitions, data.key_columns)
        raise DataError(
            f"No row of {data.train} has a logged prediction. By {key}, it starts with ({ours}), "
            f"and the latest scoring run with ({theirs}). Score these rows first."
        )


def _first_key(partitions: list[str], key: list[str]) -> str:
    table = next(own for partition in partitions for own in read_blocks(partition) if len(own))
    names = table.column_names
    found = (find_column(f"input_{name}", names) or find_column(name, names) for name in key)
    return ", ".join(str(table[name][0]) for name in found)


def _notes(matcher: Matcher, left_out: int) -> list[str]:
    notes = []
    if left_out:
        notes.append(
            f"Left out {left_out:,} scoring run(s): by another key, by a version whose training "
            f"run is gone, or by one before the latest {MOST_VERSIONS}."
        )
    for version, training in matcher.trainings.items():
        if not training.has(matcher.key):
            is_dated = matcher.time and training.end < inf
            taken = f"all up to its last {training.time}" if is_dated else "none of these"
            notes.append(
                f"The training rows of version {version} lack the key, so it is taken to have "
                f"learned {taken}."
            )
    return notes
