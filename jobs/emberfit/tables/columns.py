"""Column types, the profile that ingest records, and the columns that emberfit adds."""

from dataclasses import dataclass
from typing import Literal

ColumnType = Literal["integer", "number", "boolean", "date", "timestamp", "text"]
"""Stored as long, double, boolean, date, timestamp (UTC) and string."""

LIFE = "__life"
"""Which of its unit's lives a row belongs to, from 0. A repair starts the next."""
UNCAPPED = "__uncapped"
"""Remaining life before the cap; null while the unit is still running."""


@dataclass(frozen=True)
class Profile:
    """One column over all kept rows. Dates and timestamps count in days since 1970."""

    name: str
    type: ColumnType
    nulls: int
    mean: float | None = None
    min: float | None = None
    max: float | None = None
    distinct: int | None = None
    """For integers and text; approximate when large."""
    words: float | None = None
    """For text: the mean number of words in a cell."""
