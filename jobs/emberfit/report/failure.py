"""The page that a run leaves when its input fails validation."""

from typing import Any

from emberfit.report.page import Page
from emberfit.spec.data import Data
from emberfit.validation.checks import Check

MAX_COLUMNS = 12
MAX_CELL = 80


def render(page: Page) -> str:
    failed = [(check, _examples(page.spec.data, check)) for check in page.checks if check.stops_run]
    return page.render("failure.html", failures=failed)


def _examples(data: Data, check: Check) -> tuple[list[str], list[list[str]]]:
    """Headers and rows, the keys and the column at fault first."""
    if not check.examples:
        return [], []
    first = check.examples[0]
    ordered = dict.fromkeys((data.unit, data.time, check.column, *first))
    headers = [name for name in ordered if name and name in first][:MAX_COLUMNS]
    return headers, [[_exactly(row[name]) for name in headers] for row in check.examples]


def _exactly(value: Any) -> str:
    """Unrounded, so that the row can be found in its file."""
    return "(empty)" if value is None else str(value)[:MAX_CELL]
