"""The page that a run leaves when its input fails validation."""

from collections.abc import Sequence
from typing import Any

from emberfit.report.page import render_page
from emberfit.runs.files import write_whole
from emberfit.runs.folder import Run
from emberfit.tables.checks import Check

MAX_COLUMNS = 12
MAX_CELL = 80


def write_failure_report(run: Run, checks: Sequence[Check]) -> None:
    failed = [(check, _examples(run, check)) for check in checks if check.stops_run]
    page = render_page(run, "failure.html", checks=checks, failures=failed)
    write_whole(run.report, page.encode())


def _examples(run: Run, check: Check) -> tuple[list[str], list[list[str]]]:
    """Headers and rows, the keys and the column at fault first."""
    if not check.examples:
        return [], []
    first, data = check.examples[0], run.spec.data
    ordered = dict.fromkeys((data.unit, data.time, check.column, *first))
    headers = [name for name in ordered if name and name in first][:MAX_COLUMNS]
    return headers, [[_exactly(row[name]) for name in headers] for row in check.examples]


def _exactly(value: Any) -> str:
    """Unrounded, so that the row can be found in its file."""
    return "(empty)" if value is None else str(value)[:MAX_CELL]
