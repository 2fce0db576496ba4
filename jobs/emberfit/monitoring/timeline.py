"""The periods into which rows fall, by their time as a number. Dates count in days."""

from dataclasses import dataclass
from math import ceil, log10
from typing import Self

import numpy as np

from emberfit.dataset.columns import Profile, moment_of

ENOUGH_ROWS, FEWEST_ROWS = 200, 20
_WANTED_PERIODS = 6
"""Among training's held-out rows, so that they show how periods vary."""
_CALENDAR = {"hour": 1 / 24, "day": 1, "week": 7, "month": 30.4, "quarter": 91.3}
_MONTHS = {"month": 1, "quarter": 3}
_A_MONDAY = 4


@dataclass(frozen=True)
class Timeline:
    """With no column, each scoring run is a period."""

    column: str | None = None
    name: str = "scoring run"
    length: float = 0
    is_dated: bool = True

    @classmethod
    def of(cls, time: Profile, rows: int, held_out: int, shortest: float) -> Self:
        """The shortest usual period that held enough of training's rows."""
        low, high = time.range or (0, 0)
        wanted = np.clip(held_out / _WANTED_PERIODS, 2 * FEWEST_ROWS, ENOUGH_ROWS)
        least = max((high - low) * wanted / rows, shortest, time.type in ("date", "integer"))
        if time.type in ("date", "timestamp"):
            name = next((name for name, days in _CALENDAR.items() if days >= least), "quarter")
            return cls(time.name, name, _CALENDAR[name])
        power = 10.0 ** ceil(log10(least or 1))
        length = next(power / part for part in (5, 2, 1) if power / part >= least)
        return cls(time.name, "period", length, is_dated=False)

    def starts(self, times: np.ndarray) -> np.ndarray:
        """Of each time's period."""
        if months := _MONTHS.get(self.name):
            month = np.floor(times).astype("M8[D]").astype("M8[M]").astype(int) // months * months
            return month.astype("M8[M]").astype("M8[D]").astype(float)
        origin = _A_MONDAY * (self.name == "week")
        return np.floor((times - origin) / self.length + 1e-9) * self.length + origin

    def label(self, start: float) -> str:
        if not self.is_dated:
            return f"{start:.12g}"
        width = 10 if self.length >= 1 else 16 if self.length else 19
        return str(moment_of(start))[:width]
