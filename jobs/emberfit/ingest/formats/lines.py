"""Files made of lines: their encoding, where they can be cut, and reading between two cuts."""

import io
import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import IO, Self, TypeVar

from charset_normalizer import from_bytes

from emberfit.errors import DataError
from emberfit.ingest.formats.fragment import FRAGMENT_BYTES, Block, Fragment
from emberfit.ingest.locations import File

MAX_LINE = 1_000_000
HEAD_BYTES = 256 << 10
COMPRESSION_RATIO = 5

_MAX_HEAD_BYTES = 16 << 20
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "utf_16_le", "utf_16_be"]
_CUTTABLE = ("utf-8", "utf-8-sig", "cp1252", "iso8859-1", "ascii")
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x19]")


@dataclass(frozen=True)
class Head:
    """The first whole lines of a file."""

    text: str
    encoding: str


@dataclass(frozen=True)
class LinesFragment(Fragment):
    encoding: str
    start: int
    stop: int | None
    """In bytes; None at the file's end."""

    def blocks(self, size: int) -> Iterator[Block]:
        with self.open() as text:
            yield from self.parse(text, size)

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        with self.file.open() as stream, _decoding(self.file, self.encoding):
            stream.seek(self.start)
            if self.stop is not None:
                stream = io.BytesIO(stream.read(self.stop - self.start))
            yield _text_stream(stream, self.encoding)

    @abstractmethod
    def parse(self, text: IO[str], size: int) -> Iterator[Block]: ...

    def joined(self) -> Self | None:
        return (
            None
            if self.start
            else replace(self, stop=None, weight=max(self.weight, self.file.size))
        )

    def whole_lines(self, text: IO[str], size: int) -> str:
        lines = text.read(size) + text.readline(MAX_LINE + 1)
        check_line_length(self.file, lines)
        return lines


P = TypeVar("P", bound=LinesFragment)


def read_head(file: File, encoding: str | None) -> Head:
    with file.open() as stream:
        start = stream.read(HEAD_BYTES) + stream.readline(4 * MAX_LINE)
        while len(start) < _MAX_HEAD_BYTES and _is_all_comments(start):
            if not (more := stream.read(len(start)) + stream.readline(4 * MAX_LINE)):
                break
            start += more
        start += stream.read(-len(start) % 2 if b"\0" in start else 0)  # the rest of a UTF-16 \n
    encoding = encoding or _encoding(start)
    with _decoding(file, encoding):
        text = _text_stream(io.BytesIO(start), encoding).read() if encoding else ""
    if not encoding or len(_CONTROLS.findall(text)) > len(text) / 20:
        raise DataError(
            f"{file.name} is a binary file, not delimited text, JSON Lines, Parquet or a workbook. "
            "If it is text in a rare encoding, name that in data.encoding."
        )
    check_line_length(file, text)
    return Head(text, encoding)


def _is_all_comments(start: bytes) -> bool:
    """Or so nearly that the rows below them would be too few to judge."""
    comments = start.count(b"\n#")
    return comments > 0 and start.count(b"\n") - comments < 100


def _encoding(start: bytes) -> str:
    """The likeliest in general of those that fit: UTF-8 with symbols also passes for cp1252."""
    fitting = from_bytes(start, cp_isolation=_ENCODINGS, threshold=2, preemptive_behaviour=False)
    names = [name for match in fitting for name in match.could_be_from_charset]
    return min(names, key=_ENCODINGS.index, default="").replace("_", "-")


def cut(whole: P) -> list[P]:
    """Cut after line ends, where the file allows reading from the middle."""
    file = whole.file
    if file.is_compressed:
        return [replace(whole, weight=file.size * COMPRESSION_RATIO)]
    cuts = [0]
    with file.open() as stream:
        while whole.encoding in _CUTTABLE and cuts[-1] + 1.5 * FRAGMENT_BYTES < file.size:
            stream.seek(cuts[-1] + FRAGMENT_BYTES)
            if not stream.readline(MAX_LINE).endswith(b"\n"):
                break
            cuts.append(stream.tell())
    return [
        replace(whole, start=start, stop=None if stop == file.size else stop, weight=stop - start)
        for start, stop in pairwise([*cuts, file.size])
    ]


def check_line_length(file: File, text: str) -> None:
    position = 0
    while position + MAX_LINE < len(text):
        position = text.rfind("\n", position, position + MAX_LINE + 1) + 1
        if not position:
            raise DataError(f"{file.name} has a line over the limit of {MAX_LINE:,} characters.")


def _text_stream(stream: IO[bytes], encoding: str) -> IO[str]:
    """Drops a byte-order mark and turns every kind of line end into \\n."""
    return io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding)


@contextmanager
def _decoding(file: File, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        at = getattr(error, "start", 0)
        near = getattr(error, "object", b"")[max(at - 20, 0) : at + 10]
        raise DataError(
            f"{file.name} is not all {encoding} text, near {near!r}. "
            "Name its encoding, as in --set data.encoding=cp1252."
        ) from None
