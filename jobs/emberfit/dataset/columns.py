"""Column types, the profile that ingest records, and the columns that emberfit adds."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from math import inf
from unicodedata import normalize

from emberfit.spec.data import ColumnType

MICROS_PER_DAY = 86_400_000_000

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
"""What a partition's folder name holds in place of a null."""

LIFE = "__life"
"""Which of its unit's lives a row belongs to, from 0. A repair starts the next."""
UNCAPPED = "__uncapped"
"""Remaining life before the cap; null unless the life ended in a failure."""
OBSERVED = "__observed"
"""For how long the life was seen to go on, until a failure or not; null unless that is above 0."""
ROW = "__row"
"""In scoring input: rises with the input's order."""
PROBLEM = "__problem"
"""In scoring input: why the row could not be read in full; null if it could."""
ADDED = (LIFE, UNCAPPED, OBSERVED, ROW, PROBLEM)

FAR_BITS = 20
"""A far outlier is this many doublings past its column's other values. No real tail leaps so."""
DEFAULT_LIMIT = 1e150
"""For a column of unknown magnitude, which is not rescaled: larger values' squares overflow."""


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
    magnitude: int | None = None
    """For numbers: the power of 2 that bounds them, but for any far outliers."""

    @property
    def limit(self) -> float:
        """The size from which a value is a far outlier."""
        if self.magnitude is None:
            return DEFAULT_LIMIT
        return 2.0 ** (self.magnitude + FAR_BITS) if self.magnitude + FAR_BITS < 1024 else inf

    @property
    def scale(self) -> float:
        """What to divide the values by, so that their squares fit in a double. Usually 1."""
        return 2.0 ** (self.magnitude - 1) if self.magnitude and abs(self.magnitude) > 60 else 1

    @property
    def range(self) -> tuple[float, float] | None:
        return None if self.min is None or self.max is None else (self.min, self.max)


def moment_of(days: float) -> datetime:
    """From a profile's days since 1970, as a clock reading with no zone."""
    return datetime(1970, 1, 1) + timedelta(seconds=round(days * 86_400))


def folded(name: str) -> str:
    """The same for names that differ only in letter case or in how accents are stored."""
    return normalize("NFC", name).casefold()
