"""validate: stop before anything is learned from rows that cannot be trusted."""

import logging
from dataclasses import replace
from datetime import timedelta
from importlib import import_module
from itertools import islice

from upath import UPath

from emberfit.errors import DataError, SpecError
from emberfit.execution.local import LocalExecutor
from emberfit.runs.run import Run
from emberfit.stages import ingest
from emberfit.stages.report import page_of
from emberfit.storage.files import write_whole
from emberfit.validation import checks as defaults
from emberfit.validation.checks import Check, ValidateResult

log = logging.getLogger(__name__)

RECENT_RUNS = 10
"""How many earlier runs say what size is usual."""
LONG_WEEKEND_DAYS = 4
MAX_LISTED = 10


def applies(run: Run) -> bool:
    if _defaults_need_gx(run):  # seconds that pass while Spark starts
        import_module("emberfit.validation.expectations")
    return ingest.applies(run)


def run(run: Run, out: UPath) -> ValidateResult:
    earlier, rows = _accepted_before(run), run.ingest.rows.kept
    sizes = list(defaults.enough_rows(run.spec.checks, rows, _usual_rows(run, earlier)))
    if _defaults_need_gx(run):
        checks = _expectations(run, sizes)
    else:
        checks = [check for check, _ in sizes]
        checks += _expectations(run, []) if rows and run.spec.checks.suite else []
    checks += _profile_checks(run, earlier) if rows else []
    if failed := [check for check in checks if check.stops_run]:
        write_whole(run.report, page_of(run, checks).render_failure().encode())
        listed = [f"  {check}" for check in failed[:MAX_LISTED]]
        opening = f"{run.spec.data.train} failed {len(failed)} of {len(checks)} data checks:"
        raise DataError("\n".join([opening, *listed, f"Report: {run.report}"]))
    for check in [check for check in checks if not check.passed][:MAX_LISTED]:
        log.warning("Warning: %s", replace(check, advice=""))
    return ValidateResult(checks=checks)


def _defaults_need_gx(run: Run) -> bool:
    """On Spark, but a one-off command that trains nothing is spared the seconds of loading GX."""
    spec = run.spec
    wanted = spec.checks.suite or spec.kind == "regression" or not run.manifest.trigger.one_off
    return bool(wanted) and not isinstance(run.executor, LocalExecutor)


def _expectations(run: Run, sizes: list[tuple[Check, int]]) -> list[Check]:
    """These checks and the suite, which on Spark share one scan of each table."""
    from emberfit.validation import expectations as checks_gx

    spec = run.spec
    suite = checks_gx.read_suite(spec.checks.suite) if spec.checks.suite else []
    expectations = [checks_gx.row_count(*size) for size in sizes]
    expectations += suite if run.ingest.rows.kept else []
    checks = checks_gx.check(run.executor, run.folder / "ingest" / "train", expectations)
    row_rules = list(filter(checks_gx.is_row_by_row, suite))
    if row_rules and spec.data.test and spec.kind == "regression":
        # Sizes and statistics describe the training table; rules for a row hold for any row.
        on_test = checks_gx.check(run.executor, run.folder / "ingest" / "test", row_rules)
        checks += [replace(check, name=f"{check.name}, in data.test") for check in on_test]
    return checks


def _usual_rows(run: Run, earlier: list[Run]) -> int | None:
    if run.ingest.skipped_files:  # so the rows are only what the input has gained
        return None
    per_day = [other.ingest.rows.kept / _window_days(other) for other in earlier]
    return round(min(per_day) * _window_days(run)) if earlier else None


def _profile_checks(run: Run, earlier: list[Run]) -> list[Check]:
    spec, found = run.spec, run.ingest
    used = [profile for name, profile in found.profiles.items() if spec.uses(name)]
    if spec.data.life:  # units that are still running rightly have no label
        used = [profile for profile in used if profile.name != spec.data.target]
    checks = defaults.filled(used, found.rows.kept, spec.checks.max_missing)
    if earlier:
        checks.append(defaults.same_columns(found.profiles, earlier[0].ingest.profiles))
    return checks + _freshness(run)


def _freshness(run: Run) -> list[Check]:
    max_age = run.spec.checks.max_age_days
    if window := run.ingest.window:
        column, now = window.column, window.end
        max_age = max_age or max(_window_days(run) / 4, LONG_WEEKEND_DAYS)
    elif max_age:
        column, now = run.spec.data.time or "", run.manifest.trigger.end or run.manifest.created
    else:
        return []
    time = run.ingest.profiles.get(column)
    if not time or time.type not in ("date", "timestamp") or time.max is None:
        raise SpecError("validate.max_age_days needs data.time to name a column of dates or times.")
    return [defaults.fresh(time, now, max_age)]


def _accepted_before(run: Run) -> list[Run]:
    """Recent runs on the same source that passed, newest first. A one-off command has none."""

    def source(of: Run) -> tuple[object, ...]:
        data = of.manifest.spec["data"]
        return data["train"], data["jdbc"], bool(data["window"])

    others = [] if run.manifest.trigger.one_off else run.others()
    alike = (other for other in others if source(other) == source(run))
    return list(islice((other for other in alike if other.finished("validate")), RECENT_RUNS))


def _window_days(run: Run) -> float:
    """The length of the data window, or 1 if there is none."""
    window = run.ingest.window
    return (window.end - window.start) / timedelta(days=1) if window else 1
