"""validate: stop before anything is learned from rows that cannot be trusted."""

from __future__ import annotations

import logging
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from typing import TYPE_CHECKING

from upath import UPath

from emberfit.errors import DataError, SpecError
from emberfit.execution.spark.paths import read_parquet
from emberfit.ingest.result import IngestResult
from emberfit.runs.history import other_runs
from emberfit.runs.run import Run
from emberfit.stages import ingest
from emberfit.stages.report import page_of
from emberfit.storage.files import write_whole
from emberfit.validation.checks import Check, ValidateResult, filled, fresh, same_columns

if TYPE_CHECKING:
    from great_expectations.expectations import Expectation
    from pyspark.sql import DataFrame

log = logging.getLogger(__name__)

RECENT_RUNS = 10
"""How many earlier runs say what size is usual."""
LONG_WEEKEND_DAYS = 4
MAX_LISTED = 10


applies = ingest.applies


def run(run: Run, out: UPath) -> ValidateResult:
    earlier = _accepted_before(run)
    checks = _expectations(run, earlier) if _runs_expectations(run) else []
    checks += _profile_checks(run, earlier) if run.read(IngestResult).rows.kept else []
    if failed := [check for check in checks if check.stops_run]:
        from emberfit.report.failure import render

        write_whole(run.report, render(page_of(run, checks)).encode())
        listed = [f"  {check}" for check in failed[:MAX_LISTED]]
        opening = f"{run.spec.data.train} failed {len(failed)} of {len(checks)} data checks:"
        raise DataError("\n".join([opening, *listed, f"Report: {run.report}"]))
    for check in [check for check in checks if not check.passed][:MAX_LISTED]:
        log.warning("Warning: %s", replace(check, advice=""))
    return ValidateResult(checks=checks)


def _runs_expectations(run: Run) -> bool:
    """A one-off command that trains nothing is spared the seconds that GX takes to load."""
    spec = run.spec
    return bool(spec.checks.suite) or spec.kind == "regression" or not run.manifest.trigger.one_off


def _expectations(run: Run, earlier: list[Run]) -> list[Check]:
    """The default expectations and the suite, together in one scan of each table."""
    from emberfit.validation import expectations as checks_gx

    spec = run.spec
    suite = checks_gx.read_suite(spec.checks.suite) if spec.checks.suite else []
    expectations = _defaults(run, earlier) + (suite if run.read(IngestResult).rows.kept else [])
    checks = checks_gx.check(_users_columns(run, "train"), expectations)
    row_rules = list(filter(checks_gx.is_row_by_row, suite))
    if row_rules and spec.data.test and spec.kind == "regression":
        # Sizes and statistics describe the training table; rules for a row hold for any row.
        on_test = checks_gx.check(_users_columns(run, "test"), row_rules)
        checks += [replace(check, name=f"{check.name}, in data.test") for check in on_test]
    return checks


def _defaults(run: Run, earlier: list[Run]) -> list[Expectation]:
    from great_expectations import expectations as gxe

    data, settings = run.spec.data, run.spec.checks
    defaults: list[Expectation] = [
        gxe.ExpectTableRowCountToBeBetween(
            min_value=settings.min_rows,
            description="There are rows"
            if settings.min_rows == 1
            else f"There are at least {settings.min_rows:,} rows",
            meta={"advice": "Check the source, the data window and validate.min_rows."},
        )
    ]
    if earlier and settings.min_share:
        per_day = min(other.read(IngestResult).rows.kept / _window_days(other) for other in earlier)
        usual = round(per_day * _window_days(run))
        defaults.append(
            gxe.ExpectTableRowCountToBeBetween(
                min_value=round(settings.min_share * usual),
                description=f"There are at least {100 * settings.min_share:g}% of the usual "
                f"{usual:,} rows",
                meta={"advice": "If the input has really shrunk, lower validate.min_share."},
            )
        )
    if run.spec.kind == "regression":
        defaults += [
            gxe.ExpectColumnValuesToNotBeNull(column=name, description=f"Every row has a {role}")
            for role, name in (("unit", data.unit), ("time", data.time))
            if name
        ]
    return defaults


def _profile_checks(run: Run, earlier: list[Run]) -> list[Check]:
    spec, columns = run.spec, run.read(IngestResult).profiles
    used = [profile for name, profile in columns.items() if spec.uses(name)]
    if spec.data.life:  # units that are still running rightly have no label
        used = [profile for profile in used if profile.name != spec.data.target]
    compared = [same_columns(columns, other.read(IngestResult).profiles) for other in earlier[:1]]
    return (
        filled(used, run.read(IngestResult).rows.kept, spec.checks.max_missing)
        + compared
        + _freshness(run)
    )


def _freshness(run: Run) -> list[Check]:
    max_age = run.spec.checks.max_age_days
    if window := run.read(IngestResult).window:
        column, now = window.column, window.end
        max_age = max_age or max(_window_days(run) / 4, LONG_WEEKEND_DAYS)
    elif max_age:
        column, now = run.spec.data.time or "", run.manifest.trigger.end or run.manifest.created
    else:
        return []
    time = run.read(IngestResult).profiles.get(column)
    if not time or time.type not in ("date", "timestamp") or time.max is None:
        raise SpecError("validate.max_age_days needs data.time to name a column of dates or times.")
    return [fresh(time, now, max_age)]


def _accepted_before(run: Run) -> list[Run]:
    """Recent runs on the same source that passed, newest first. A one-off command has none."""

    def source(of: Run) -> tuple[object, ...]:
        data = of.manifest.spec["data"]
        return data["train"], data["jdbc"], bool(data["window"])

    others = [] if run.manifest.trigger.one_off else other_runs(run)
    passed = (
        other for other in others if source(other) == source(run) and other.finished("validate")
    )
    return list(islice(passed, RECENT_RUNS))


def _window_days(run: Run) -> float:
    """The length of the data window, or 1 if there is none."""
    window = run.read(IngestResult).window
    return (window.end - window.start) / timedelta(days=1) if window else 1


def _users_columns(run: Run, source: str) -> DataFrame:
    frame = read_parquet(run.executor.on_spark().session, run.folder / "ingest" / source)
    return frame.drop(*(name for name in frame.columns if name.startswith("__")))
