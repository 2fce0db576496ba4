"""From a spec's `data` section to typed Parquet, and the summary of how that went."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import product
from math import frexp
from typing import Any

from upath import UPath

from emberfit.dataset.columns import Profile, moment_of
from emberfit.errors import DataError
from emberfit.execution.executor import Executor
from emberfit.ingest import diagnostics
from emberfit.ingest.bookmark import BOOKMARK, Bookmark, Unread
from emberfit.ingest.cells.column import Tally
from emberfit.ingest.cells.decide import lossless_formats
from emberfit.ingest.cells.trained import Trained
from emberfit.ingest.changes import Watch
from emberfit.ingest.convert import check_readable, lost_failure
from emberfit.ingest.lives.labels import label_sources, needs_whole_lives
from emberfit.ingest.profile import Statistics, Written
from emberfit.ingest.reading import Reading, read_sources
from emberfit.ingest.result import IngestResult, RowCounts, SourceSummary, WindowSummary
from emberfit.ingest.rules import Rules
from emberfit.ingest.side_tables.extend import extend_sources
from emberfit.ingest.side_tables.tables import SideFiles
from emberfit.ingest.sources import Opener, Source
from emberfit.ingest.window import Span
from emberfit.spec.data import is_simulated
from emberfit.spec.pipeline import Spec
from emberfit.storage.files import remove, write_json
from emberfit.workspace import Workspace


def ingest_sources(
    spec: Spec,
    workspace: Workspace,
    executor: Executor,
    out: UPath,
    span: Span | None = None,
    strict: bool = True,
    trained: Trained | None = None,
    bookmark: Bookmark | None = None,
) -> IngestResult:
    """Write `out/train`, `out/test` and `out/rejected`.

    Unless `strict`, undeclared codes and too many bad rows are notes and not errors. With
    `trained` the rows are to be scored: all are kept, and `out/original` has them as they came.
    With a `bookmark`, what it has passed is not read again, and `out` gets the next.
    """
    if trained and bookmark:
        decimal, order = (
            bookmark.decimal or trained.decimal,
            bookmark.date_order or trained.date_order,
        )
        trained = replace(trained, decimal=decimal, date_order=order)
    rules, data = Rules(spec, trained), spec.data
    with Watch() as watch:
        opener = Opener(workspace, executor, out / "scratch", watch)
        side_files = SideFiles(opener, rules)
        if not trained:
            rules = replace(rules, attributes=side_files.attributes)
        unread = Unread(bookmark, opener, rules, span) if bookmark else None
        sources = unread.open() if unread else _open(opener, rules, span)
        reading = read_sources(sources, rules, executor, out)
        diagnostics.check_same_meaning(rules, reading.scanned, reading.decision.formats)
        side_plan, unmatched = extend_sources(reading, side_files, opener, out)
        concerns = _concerns(reading, rules)
        if concerns and strict:
            raise DataError(concerns[0])
        label_sources(reading, data, opener, span, out)
    remove(opener.scratch)
    if unread:
        write_json(out / BOOKMARK, unread.moved_on(reading))

    profiles, train = _profiles(reading, rules), reading.scanned["train"]
    if data.target and not trained:  # true values that arrive later may all be alike
        diagnostics.check_target(rules, data.train, profiles[data.target], train.written.rows)
    outliers = _outliers(reading, rules, profiles) if spec.kind == "regression" else {}
    for concern in outliers.pop(data.target or "", []):
        if strict:
            raise DataError(concern)
        concerns.append(concern)
    own_tallies = {name: t for name, t in train.tallies.items() if name not in side_plan.columns}
    described = {origin: _source(origin, reading, rules) for origin in sources}
    headline = [line for origin, own in described.items() for line in _headline(origin, own)]
    return IngestResult(
        columns=list(profiles.values()),
        sources=described,
        outliers=outliers,
        settings=_settings(reading, rules),
        percentages={name: bool(tally.counts["percent"]) for name, tally in _numeric(reading)},
        clocks={name: fmt.clock for name, fmt in reading.decision.formats.items() if fmt.clock},
        units=reading.decision.units,
        lossless=lossless_formats(own_tallies, rules.role, reading.decision.locale)
        if trained
        else {},
        window=_window(span, reading, profiles) if span else None,
        notes=[*concerns, *unmatched, *_notes(reading, rules)],
        headline=headline + unmatched,
        side_plan=side_plan,
        skipped_files=unread.skipped if unread else 0,
    )


def _open(opener: Opener, rules: Rules, span: Span | None) -> dict[str, Source]:
    data = rules.data
    early_span = None if needs_whole_lives(data) else span
    sources = {"train": opener.open(data.train, "train", data, rules.named, early_span)}
    if data.test:
        sources["test"] = opener.open(data.test, "test", data, rules.named)
    return sources


def _headline(origin: str, source: SourceSummary) -> Iterator[str]:
    if source.simulated and origin == "train":
        yield "The data is simulated. Use your own with --set data.train=FILE."
    if source.rows.rejected:
        yield (
            f"Set aside {source.rows.rejected:,} of {source.rows.read:,} rows of data.{origin}, "
            f"such as {diagnostics.describe_reject(source.examples[0])}."
        )


def _concerns(reading: Reading, rules: Rules) -> list[str]:
    concerns: list[str] = []
    for origin, found in reading.scanned.items():
        location = reading.sources[origin].location
        diagnostics.check_types(rules, location, reading.decision.formats, found)
        for _, row in found.lost_failures:
            raise lost_failure(f"{row['file']}, line {row['line']}", rules, row["reason"])
        if not rules.keeps_every_row:
            concerns += filter(None, [diagnostics.too_many_rejected(rules, location, found)])
        elif origin == "train" and found.rejected:
            check_readable(location, found.rejected, found.read, found.examples[0][1]["reason"])
        concerns += diagnostics.undeclared_codes(rules, location, found.written.columns)
    return concerns


def _profiles(reading: Reading, rules: Rules) -> dict[str, Profile]:
    kinds = {name: fmt.type for name, fmt in reading.decision.formats.items()}
    if rules.data.life and rules.data.target:
        kinds[rules.data.target] = "number"
    # One limit applies to all sources, so they all have a say in it.
    together = reduce(Written.add, (found.written for found in reading.scanned.values()), Written())
    return {
        name: _with_magnitude(statistics.profile(name, kinds[name]), together.columns[name], rules)
        for name, statistics in reading.scanned["train"].written.columns.items()
    }


def _with_magnitude(profile: Profile, found: Statistics, rules: Rules) -> Profile:
    bulk = replace(profile, magnitude=found.magnitude())
    real = [end for end in found.ends if abs(end) >= bulk.limit and rules.is_real(bulk.name, end)]
    return replace(profile, magnitude=frexp(real[0])[1]) if real else bulk


def _outliers(reading: Reading, rules: Rules, profiles: dict[str, Profile]) -> dict[str, list[str]]:
    """By column, a sentence for each source in which it has far outliers."""
    outliers: dict[str, list[str]] = {}
    for (origin, found), profile in product(reading.scanned.items(), profiles.values()):
        location = reading.sources[origin].location
        if sentence := diagnostics.far_outliers(rules, location, profile, found.written.columns):
            outliers.setdefault(profile.name, []).append(sentence)
    return outliers


def _source(origin: str, reading: Reading, rules: Rules) -> SourceSummary:
    source, found = reading.sources[origin], reading.scanned[origin]
    target = found.written.columns.get(rules.data.target or "")
    return SourceSummary(
        location=source.location,
        simulated=is_simulated(source.location),
        files=source.files,
        reading=", ".join([source.describe(), *_spellings(reading)]),
        rows=RowCounts(
            read=found.read,
            kept=found.written.rows,
            rejected=0 if rules.keeps_every_row else found.rejected,
            unlabelled=target.nulls if target else 0,
        ),
        columns=list(found.written.columns),
        labelled=bool(target and target.count),
        examples=[
            {key: row[key] for key in ("file", "line", "reason")} | {"text": row["text"][:200]}
            for _, row in found.examples
        ],
    )


def _spellings(reading: Reading) -> list[str]:
    """The choices that the cells' own look would not make plain to a reader."""
    locale, tallies = reading.decision.locale, reading.scanned["train"].tallies.values()
    words = ["decimal commas"] if locale.decimal == "," else []
    if locale.decimal == "." and any(tally.counts["either,"] for tally in tallies):
        words.append("commas between thousands")
    orders = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
    return words + ([f"dates {orders[locale.date_order]}"] if locale.date_order else [])


def _settings(reading: Reading, rules: Rules) -> dict[str, Any]:
    """Keys of `data` with which a later file, too small to show them, is read the same way."""
    locale, first = reading.decision.locale, reading.sources["train"].fragments[0]
    settings = {
        "decimal": locale.decimal,
        "date_order": locale.date_order,
        "percent": rules.data.percent,
        "missing": rules.data.missing,
        "not_missing": rules.data.not_missing,
        "columns": None if first.has_names else rules.data.columns,
    }
    return {key: value for key, value in settings.items() if value}


def _numeric(reading: Reading) -> list[tuple[str, Tally]]:
    """The columns of data.train that hold numbers."""
    formats, tallies = reading.decision.formats, reading.scanned["train"].tallies.items()
    return [(name, tally) for name, tally in tallies if formats[name].type in ("integer", "number")]


def _window(span: Span, reading: Reading, profiles: dict[str, Profile]) -> WindowSummary:
    newest, last_day = reading.scanned["train"].newest, profiles[span.column].max
    if newest is None and last_day is not None:  # the window was cut after the scan
        newest = moment_of(last_day)
    return WindowSummary(
        column=span.column,
        start=span.start,
        end=span.end,
        newest=span.instant(newest, reading.decision.formats[span.column]) if newest else None,
        pruned_files=reading.sources["train"].pruned_files,
    )


def _notes(reading: Reading, rules: Rules) -> list[str]:
    notes = [f"Left as text: {doubt}" for doubt in reading.decision.doubts.values()]
    if units := reading.decision.units:
        columns = ", ".join(f"{name!r} in {unit}" for name, unit in units.items())
        notes.append(f"Read as numbers with a unit: {columns}.")
    for name, tally in _numeric(reading):
        if tally.counts["flagged"]:
            notes.append(
                f"In column {name!r}, the letters of {tally.counts['flagged']:,} cell(s) such as "
                f"{tally.examples['flagged']!r} are taken for flags and left out."
            )
    if rules.derives_target and (target := rules.data.target) in reading.scanned["train"].tallies:
        notes.append(f"The column {target!r} of data.train is replaced by labels from data.life.")
    return notes
