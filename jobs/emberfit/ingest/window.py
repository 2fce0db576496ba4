"""The stretch of time that a run reads, and what can be skipped unread because of it."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Self
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
from dateutil.relativedelta import relativedelta

from emberfit.dataset.columns import folded
from emberfit.errors import UserError
from emberfit.ingest.cells.column import ColumnFormat
from emberfit.ingest.cells.masks import Mask, mask
from emberfit.ingest.locations import File
from emberfit.spec.data import Data
from emberfit.spec.pipeline import Trigger

_PERIODS = (relativedelta(years=1), relativedelta(months=1), timedelta(days=1), timedelta(hours=1))


@dataclass(frozen=True)
class Span:
    """From `start`, included, to `end`, excluded; both in the window's time zone."""

    column: str
    start: datetime
    end: datetime
    partitions: tuple[str, ...] = ()

    @classmethod
    def of(cls, data: Data, trigger: Trigger, now: datetime) -> Self | None:
        window = data.window
        if not (window and data.window_column):
            return None
        zone = ZoneInfo(window.timezone)
        end = _in_zone(trigger.end or now, zone)
        if trigger.start and (not window.span or "start" in trigger.overridden):
            start = _in_zone(trigger.start, zone)
        elif window.span and window.last.endswith(("d", "w")):
            start = end - window.span  # by the calendar: a day may have 23 or 25 hours
        elif window.span:
            start = (end.astimezone(UTC) - window.span).astimezone(zone)
        else:
            raise UserError(
                "data.window.last is `interval`, but this run has no data interval. Give it a "
                "start and an end, or read all rows with --set data.window=null."
            )
        return cls(data.window_column, start, end, tuple(window.partitions))

    @property
    def in_any_zone(self) -> tuple[datetime, datetime]:
        """Its start and end, with a margin that covers clocks in any time zone."""
        return _clock(self.start) - timedelta(days=1), _clock(self.end) + timedelta(days=1)

    def compare(self, values: pa.Array, fmt: ColumnFormat) -> tuple[Mask, Mask]:
        """Which values are not before the start, and which are before the end."""
        moments = values.cast(pa.timestamp("us", "UTC"))
        start, end = (
            pa.scalar(bound if fmt.zoned else bound.replace(tzinfo=UTC), moments.type)
            for bound in (self.start, self.end)
        )
        return mask(pc.greater_equal(moments, start)), mask(pc.less(moments, end))

    def instant(self, value: date, fmt: ColumnFormat) -> datetime:
        """When a value of the column was."""
        return _clock(value).replace(tzinfo=UTC if fmt.zoned else self.end.tzinfo)

    def misses(self, first: object, last: object) -> bool:
        """Whether values between these two are surely outside, in whichever zone they are."""
        if not (isinstance(first, date) and isinstance(last, date)):
            return False
        start, end = self.in_any_zone
        return _clock(last) < start or _clock(first) >= end

    def prune(self, files: list[File]) -> list[File]:
        """If none is left, the last one stays: it shows the columns, and how stale the data is."""
        return [file for file in files if not self._skips(file.partition)] or files[-1:]

    def _skips(self, partition: dict[str, str]) -> bool:
        """Whether a file in these folders holds no row of the window."""
        values = {folded(key): value for key, value in partition.items()}
        with suppress(KeyError, ValueError):
            day = datetime.combine(date.fromisoformat(values[folded(self.column)]), time())
            return not _clock(self.start) <= day < _clock(self.end)
        with suppress(KeyError, ValueError, IndexError):
            return self.misses(*_period([values[folded(key)] for key in self.partitions]))
        return False


def _period(values: list[str]) -> tuple[datetime, datetime]:
    """The start and end of [year, month, day, hour] or of its first parts; or of one date."""
    if len(values[0]) > 4:
        values = [*date.fromisoformat(values[0]).isoformat().split("-"), *values[1:]]
    year, month, day, hour = [*map(int, values), *(0, 1, 1, 0)[len(values) :]]
    start = datetime(year, month, day, hour)
    return start, start + _PERIODS[len(values) - 1]


def _in_zone(moment: datetime, zone: ZoneInfo) -> datetime:
    return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)


def _clock(value: date) -> datetime:
    if isinstance(value, datetime):
        return value.replace(tzinfo=None)
    return datetime.combine(value, time())
