"""Files made of lines: their encoding, where they can be cut, and reading between two cuts."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import IO, Self

from charset_normalizer import from_bytes

from emberfit.errors import DataError
from emberfit.ingest.formats.fragment import FRAGMENT_BYTES, Fragment
from emberfit.ingest.locations import File

MAX_LINE = 1_000_000
HEAD_BYTES = 256 << 10
COMPRESSION_RATIO = 5

_MAX_HEAD_BYTES = 16 << 20
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "utf_16_le", "utf_16_be"]
_CUTTABLE = ("utf-8", "utf-8-sig", "cp1252", "iso8859-1", "ascii")
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x19]")


@dataclass(frozen=True, kw_only=True)
class LinesFragment(Fragment):
    encoding: str = "utf-8"
    start: int = 0
    stop: int | None = None
    """In bytes; None at the file's end."""

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        with self.file.open() as stream:
            stream.seek(self.start)
            if self.stop is not None:
                stream = io.BytesIO(stream.read(self.stop - self.start))
            with _decoded(self.file, stream, self.encoding) as text:
                yield text

    def cut(self) -> list[Self]:
        """A whole file, cut after line ends where it allows reading from the middle."""
        size, cuts = self.file.size, [0]
        if self.file.is_compressed:
            return [replace(self, weight=size * COMPRESSION_RATIO)]
        with self.file.open() as stream:
            while self.encoding in _CUTTABLE and cuts[-1] + 1.5 * FRAGMENT_BYTES < size:
                stream.seek(cuts[-1] + FRAGMENT_BYTES)
                if not stream.readline(MAX_LINE).endswith(b"\n"):
                    break
                cuts.append(stream.tell())
        return [
            replace(self, start=start, stop=None if stop == size else stop, weight=stop - start)
            for start, stop in pairwise([*cuts, size])
        ]

    def joined(self) -> Self | None:
        weight = max(self.weight, self.file.size)
        return None if self.start else replace(self, stop=None, weight=weight)

    def whole_lines(self, text: IO[str], size: int) -> str:
        lines = text.read(size) + text.readline(MAX_LINE + 1)
        _check_line_length(self.file, lines)
        return lines


def read_head(file: File, encoding: str | None) -> tuple[str, str]:
    """The first whole lines of a file, and its encoding."""
    with file.open() as stream:
        start = stream.read(HEAD_BYTES) + stream.readline(4 * MAX_LINE)
        while len(start) < _MAX_HEAD_BYTES and _is_all_comments(start):
            if not (more := stream.read(len(start)) + stream.readline(4 * MAX_LINE)):
                break
            start += more
        start += stream.read(-len(start) % 2 if b"\0" in start else 0)  # the rest of a UTF-16 \n
    text = ""
    if encoding := encoding or _encoding(start):
        with _decoded(file, io.BytesIO(start), encoding) as decoded:
            text = decoded.read()
    if not encoding or len(_CONTROLS.findall(text)) > len(text) / 20:
        raise DataError(
            f"{file.name} is a binary file, not delimited text, JSON Lines, Parquet or a workbook. "
            "If it is text in a rare encoding, name that in data.encoding."
        )
    _check_line_length(file, text)
    return text, encoding


def _is_all_comments(start: bytes) -> bool:
    """Or so nearly that the rows below them would be too few to judge."""
    comments = start.count(b"\n#")
    return comments > 0 and start.count(b"\n") - comments < 100


def _encoding(start: bytes) -> str:
    """The likeliest in general of those that fit: UTF-8 with symbols also passes for cp1252."""
    fitting = from_bytes(start, cp_isolation=_ENCODINGS, threshold=2, preemptive_behaviour=False)
    names = [name for match in fitting for name in match.could_be_from_charset]
    return min(names, key=_ENCODINGS.index, default="").replace("_", "-")


def _check_line_length(file: File, text: str) -> None:
    position = 0
    while position + MAX_LINE < len(text):
        position = text.rfind("\n", position, position + MAX_LINE + 1) + 1
        if not position:
            raise DataError(f"{file.name} has a line over the limit of {MAX_LINE:,} characters.")


@contextmanager
def _decoded(file: File, stream: IO[bytes], encoding: str) -> Iterator[IO[str]]:
    """Drops a byte-order mark and turns every kind of line end into \\n."""
    try:
        yield io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding)
    except UnicodeError as error:
        at = getattr(error, "start", 0)
        near = getattr(error, "object", b"")[max(at - 20, 0) : at + 10]
        raise DataError(
            f"{file.name} is not all {encoding} text, near {near!r}. "
            "Name its encoding, as in --set data.encoding=cp1252."
        ) from None
