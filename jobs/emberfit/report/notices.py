"""What a page says of the present, above a report that was written earlier."""

from collections.abc import Sequence
from dataclasses import dataclass

from emberfit.report.page import render


@dataclass(frozen=True)
class Notice:
    tone: str
    """good, warn, bad or plain."""
    sentence: str
    detail: str = ""


def with_notices(report: str, notices: Sequence[Notice]) -> str:
    return report.replace("<main>", "<main>" + render("notices.html", notices=notices), 1)
