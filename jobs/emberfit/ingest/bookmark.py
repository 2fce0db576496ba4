"""How far a job has read its inputs, so that its next run reads only what is new."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

from pydantic import BaseModel

from emberfit.ingest.locations import File, list_files, needs_spark
from emberfit.ingest.reading import Reading
from emberfit.ingest.rules import Rules
from emberfit.ingest.sources import Opener, Source
from emberfit.ingest.window import Span
from emberfit.spec.data import DateOrder, is_simulated

BOOKMARK = "bookmark"
"""Its file in ingest's folder."""
_LONG_AGO = datetime(1000, 1, 1, tzinfo=UTC)


class Mark(NamedTuple):
    stamp: str
    newest: float | None = None
    """The latest moment in the window's column, as a POSIX time, if that is known."""


class Bookmark(BaseModel):
    files: dict[str, dict[str, Mark]] = {}
    """By location, then by relative path."""
    window: tuple[datetime, datetime] | None = None
    decimal: str | None = None
    date_order: DateOrder | None = None
    """As the files showed them. A single new one may not."""


@dataclass
class Unread:
    """Opens what the rows to score and their history have gained since the bookmark."""

    bookmark: Bookmark
    opener: Opener
    rules: Rules
    span: Span | None
    skipped: int = 0
    """Files of data.train."""
    _listed: Callable[[str], list[File]] = field(default_factory=lambda: cache(_data_files))

    def open(self) -> dict[str, Source]:
        sources = {"train": self._rows(), "test": self._history()}
        return {origin: source for origin, source in sources.items() if source}

    def moved_on(self, reading: Reading) -> Bookmark:
        """Past what has now been read."""
        files = {}
        for location in filter(None, (self.rules.data.train, self.rules.data.test)):
            marks = ((file.relative, self._mark(location, file)) for file in self._listed(location))
            files[location] = {name: mark for name, mark in marks if mark}
        for origin, source in reading.sources.items():
            if self._listed(source.location):
                files[source.location] |= self._marks_of(origin, reading)
        span, locale = self.span, reading.decision.locale
        window = (span.start, span.end) if span else None
        return Bookmark(
            files=files, window=window, decimal=locale.decimal, date_order=locale.date_order
        )

    def _rows(self) -> Source:
        """If nothing is new, the last file stays: it shows the columns, and the data's age."""
        location, span = self.rules.data.train, self.span
        listed = self._listed(location)
        files = self._unread(location, span.start if span else None) or listed[-1:]
        self.skipped = 0 if span else len(listed) - len(files)
        return self._open(location, "train", files, span)

    def _history(self) -> Source | None:
        data, span, was = self.rules.data, self.span, self.bookmark.window
        if not (location := data.test):
            return None
        is_own = span and location == data.train
        if span and is_own and not self._listed(location):  # a table, whose changes cannot be seen
            start = min(was[0], span.start) if was else _LONG_AGO
            return self._open(location, "test", [], replace(span, start=start))
        gap = was[1] if span and is_own and was and was[1] < span.start else None
        files = self._unread(location, gap)
        if self._listed(location) and not files:
            return None
        source = self._open(location, "test", files, None)  # whole, to learn where each file ends
        return replace(source, span=replace(span, start=_LONG_AGO)) if span and is_own else source

    def _open(self, location: str, origin: str, files: list[File], span: Span | None) -> Source:
        source = self.opener.open(location, origin, self.rules.data, self.rules.named, span, files)
        left_out = len(self._listed(location)) - len(files)
        return replace(source, pruned_files=source.pruned_files + left_out)

    def _unread(self, location: str, since: datetime | None) -> list[File]:
        """Files that are new or changed, and those that may have rows since a moment."""

        def is_read(file: File) -> bool:
            if not (mark := self._mark(location, file)):
                return False
            return not since or (mark.newest is not None and mark.newest < since.timestamp())

        return [file for file in self._listed(location) if not is_read(file)]

    def _mark(self, location: str, file: File) -> Mark | None:
        mark = self.bookmark.files.get(location, {}).get(file.relative)
        return mark if mark and file.version and mark.stamp == _stamp(file) else None

    def _marks_of(self, origin: str, reading: Reading) -> dict[str, Mark]:
        source, ends = reading.sources[origin], reading.scanned[origin].ends
        marks: dict[str, Mark] = {}
        for number, fragment in enumerate(source.fragments):
            file = fragment.file
            known = marks.get(file.relative) or self._mark(source.location, file)
            moments = [known.newest] if known and known.newest is not None else []
            # A window skips some of a Parquet file's row groups unread.
            if source.span and number in ends and (origin == "test" or not fragment.schema):
                fmt = reading.decision.formats[source.span.column]
                moments.append(source.span.instant(ends[number], fmt).timestamp())
            marks[file.relative] = Mark(_stamp(file), max(moments, default=None))
        return marks


def _data_files(location: str) -> list[File]:
    """None of a location that is copied before it is read."""
    if is_simulated(location) or needs_spark(location):
        return []
    return [file for file in list_files(location) if file.size]


def _stamp(file: File) -> str:
    return f"{file.size} {file.version} {file.inode}"
