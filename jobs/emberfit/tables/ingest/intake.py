"""From a spec's `data` section to typed Parquet, and the summary of how that went."""

from dataclasses import asdict, replace
from itertools import product
from math import frexp
from typing import Any

from upath import UPath

from emberfit.errors import DataError
from emberfit.runs.files import remove
from emberfit.spec.data import is_simulated
from emberfit.spec.pipeline import Spec
from emberfit.tables.cells.decide import lossless_forms
from emberfit.tables.cells.trained import Trained
from emberfit.tables.columns import Profile, moment_of
from emberfit.tables.formats.delimited import TextPiece
from emberfit.tables.ingest import refusals
from emberfit.tables.ingest.convert import check_readable, lost_failure
from emberfit.tables.ingest.profile import Statistics
from emberfit.tables.ingest.reading import Reading, read_sources
from emberfit.tables.ingest.rules import Rules
from emberfit.tables.ingest.sources import Opener
from emberfit.tables.ingest.window import Span
from emberfit.tables.ingest.workers import Engine
from emberfit.tables.lives.labels import label_sources, needs_whole_lives
from emberfit.tables.watch import watching
from emberfit.workspace import Workspace


def take_in(
    spec: Spec,
    workspace: Workspace,
    engine: Engine,
    out: UPath,
    span: Span | None = None,
    strict: bool = True,
    trained: Trained | None = None,
) -> dict[str, Any]:
    """Write `out/train`, `out/test` and `out/rejected`.

    Unless `strict`, undeclared codes and too many bad rows are notes and not errors. With
    `trained` the rows are to be scored: all are kept, and `out/original` has them as they came.
    """
    rules, data = Rules(spec, trained), spec.data
    early_span = None if needs_whole_lives(data) else span
    with watching() as watch:
        opener = Opener(workspace, engine, out / "scratch", watch)
        sources = {"train": opener.open(data.train, "train", data, rules.named, early_span)}
        if data.test:
            sources["test"] = opener.open(data.test, "test", data, rules.named)
        reading = read_sources(sources, rules, early_span, engine, out)
        refusals.check_same_meaning(rules, reading.findings, reading.decision.forms)
        concerns = _concerns(reading, rules)
        if concerns and strict:
            raise DataError(concerns[0])
        label_sources(reading, rules, opener, span, out)
    remove(opener.scratch)

    profiles, train = _profiles(reading, rules), reading.findings["train"]
    if data.target:
        refusals.check_target(rules, data.train, profiles[data.target], train.written.rows)
    outliers = _outliers(reading, rules, profiles) if spec.kind == "regression" else {}
    for concern in outliers.pop(data.target or "", []):
        if strict:
            raise DataError(concern)
        concerns.append(concern)
    described = {part: _source(part, reading, rules) for part in sources}
    return {
        "rows": described["train"]["rows"],
        "columns": [asdict(profile) for profile in profiles.values()],
        "outliers": outliers,
        "sources": described,
        "settings": _settings(reading, rules),
        "percentages": _percentages(reading),
        "clocks": {name: form.clock for name, form in reading.decision.forms.items() if form.clock},
        "lossless": _lossless(reading, rules) if trained else {},
        "window": _window(span, reading, profiles) if span else None,
        "notes": [*concerns, *_notes(reading, rules)],
    }


def _concerns(reading: Reading, rules: Rules) -> list[str]:
    concerns: list[str] = []
    for part, found in reading.findings.items():
        location = reading.sources[part].location
        refusals.check_types(rules, location, reading.decision.forms, found)
        for _, row in found.lost_failures:
            raise lost_failure(f"{row['file']}, line {row['line']}", rules, row["reason"])
        if not rules.keeps_every_row:
            concerns += filter(None, [refusals.too_many_rejected(rules, location, found)])
        elif part == "train" and found.rejected:
            check_readable(location, found.rejected, found.read, found.examples[0][1]["reason"])
        concerns += refusals.undeclared_codes(rules, location, found.written.columns)
    return concerns


def _profiles(reading: Reading, rules: Rules) -> dict[str, Profile]:
    kinds = {name: form.type for name, form in reading.decision.forms.items()}
    if rules.data.life and rules.data.target:
        kinds[rules.data.target] = "number"
    columns = reading.findings["train"].written.columns
    profiles = [statistics.profile(name, kinds[name]) for name, statistics in columns.items()]
    return {own.name: _with_magnitude(own, reading, rules) for own in profiles}


def _with_magnitude(profile: Profile, reading: Reading, rules: Rules) -> Profile:
    """Over all sources, since one limit applies to them all."""
    found = Statistics()
    for findings in reading.findings.values():
        found.add(findings.written.columns.get(profile.name, Statistics()))
    bulk = replace(profile, magnitude=found.magnitude())
    real = [end for end in found.ends if abs(end) >= bulk.limit and rules.is_real(bulk.name, end)]
    return replace(profile, magnitude=frexp(real[0])[1]) if real else bulk


def _outliers(reading: Reading, rules: Rules, profiles: dict[str, Profile]) -> dict[str, list[str]]:
    """By column, a sentence for each source in which it has far outliers."""
    outliers: dict[str, list[str]] = {}
    for (part, found), profile in product(reading.findings.items(), profiles.values()):
        location = reading.sources[part].location
        if sentence := refusals.far_outliers(rules, location, profile, found.written.columns):
            outliers.setdefault(profile.name, []).append(sentence)
    return outliers


def _source(part: str, reading: Reading, rules: Rules) -> dict[str, Any]:
    source, found = reading.sources[part], reading.findings[part]
    target = found.written.columns.get(rules.data.target or "")
    return {
        "location": source.location,
        "simulated": is_simulated(source.location),
        "files": source.files,
        "reading": ", ".join([source.describe(), *_spellings(reading)]),
        "rows": {
            "read": found.read,
            "kept": found.written.rows,
            "rejected": 0 if rules.keeps_every_row else found.rejected,
            "unlabelled": target.nulls if target else 0,
        },
        "columns": list(found.written.columns),
        "labelled": bool(target and target.count),
        "examples": [
            {key: row[key] for key in ("file", "line", "reason")} | {"text": row["text"][:200]}
            for _, row in found.examples
        ],
    }


def _spellings(reading: Reading) -> list[str]:
    """The choices that the cells' own look would not make plain to a reader."""
    habits, tallies = reading.decision.habits, reading.findings["train"].tallies.values()
    words = ["decimal commas"] if habits.decimal == "," else []
    if habits.decimal == "." and any(tally.counts["either,"] for tally in tallies):
        words.append("commas between thousands")
    orders = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
    return words + ([f"dates {orders[habits.date_order]}"] if habits.date_order else [])


def _settings(reading: Reading, rules: Rules) -> dict[str, Any]:
    """Keys of `data` with which a later file, too small to show them, is read the same way."""
    habits, first = reading.decision.habits, reading.sources["train"].pieces[0]
    is_headerless = isinstance(first, TextPiece) and not first.layout.has_header
    settings = {
        "decimal": habits.decimal,
        "date_order": habits.date_order,
        "percent": rules.data.percent,
        "missing": rules.data.missing,
        "not_missing": rules.data.not_missing,
        "columns": rules.data.columns if is_headerless else None,
    }
    return {key: value for key, value in settings.items() if value}


def _percentages(reading: Reading) -> dict[str, bool]:
    """Whether each column of numbers has percent signs."""
    forms, tallies = reading.decision.forms, reading.findings["train"].tallies
    numeric = [name for name in tallies if forms[name].type in ("integer", "number")]
    return {name: bool(tallies[name].counts["percent"]) for name in numeric}


def _lossless(reading: Reading, rules: Rules) -> dict[str, dict[str, Any]]:
    tallies = reading.findings["train"].tallies
    forms = lossless_forms(tallies, {name: rules.role(name) for name in tallies}, reading.decision)
    return {name: asdict(form) for name, form in forms.items()}


def _window(span: Span, reading: Reading, profiles: dict[str, Profile]) -> dict[str, Any]:
    found = reading.findings["train"]
    newest, last_day = found.newest, profiles[span.column].max
    if newest is None and last_day is not None:  # the window was cut after the scan
        newest = moment_of(last_day)
    return {
        "column": span.column,
        "start": span.start.isoformat(),
        "end": span.end.isoformat(),
        "timezone": str(span.end.tzinfo),
        "rows": found.written.rows,
        "newest": newest and span.instant(newest, reading.decision.forms[span.column]).isoformat(),
        "pruned_files": reading.sources["train"].pruned_files,
    }


def _notes(reading: Reading, rules: Rules) -> list[str]:
    notes = [f"Left as text: {doubt}" for doubt in reading.decision.doubts.values()]
    for name, tally in reading.findings["train"].tallies.items():
        if tally.counts["flagged"] and reading.decision.forms[name].type in ("integer", "number"):
            notes.append(
                f"In column {name!r}, the letters of {tally.counts['flagged']:,} cell(s) such as "
                f"{tally.examples['flagged']!r} are taken for flags and left out."
            )
    life, target = rules.data.life, rules.data.target
    is_derived = life and (life.all_failed or life.failure or life.events)
    if is_derived and target in reading.findings["train"].tallies:
        notes.append(f"The column {target!r} of data.train is replaced by labels from data.life.")
    return notes
