"""Reading text in runs of whole rows, from which comments and stray quotes are gone."""

from functools import cached_property
from itertools import islice
from typing import IO, NoReturn

from emberfit.errors import DataError
from emberfit.ingest.formats.layout import Layout
from emberfit.ingest.formats.lines import MAX_LINE, LinesFragment
from emberfit.ingest.formats.rows import Row
from emberfit.spec.load import as_option

_JUDGED_LINES = 50
_SHORT_CELL_LINES = 3


class CutInsideQuotes(DataError):
    """A fragment may start or end inside a quoted cell, so its file must be read whole."""


class Records:
    """Every line keeps its number: a comment becomes an empty line."""

    def __init__(self, fragment: LinesFragment, layout: Layout, stream: IO[str]) -> None:
        self.fragment, self.layout, self.stream = fragment, layout, stream
        self.dialect, self.shape = layout.dialect, layout.shape
        self._text = ""
        self._lines_before = 0

    def read(self, size: int, lines_before: int) -> str:
        """Whole lines, and as many more as it takes to close a quoted cell."""
        self._text = self.dialect.tidy(self.fragment.whole_lines(self.stream, size))
        self._lines_before = lines_before
        has_hash_lines = "#" in self._text and (self._text[0] == "#" or "\n#" in self._text)
        if not (has_hash_lines or (self.dialect.quote and self.dialect.quote in self._text)):
            return self._text
        plain = self.dialect.plain_text(not has_hash_lines, self.layout.trusts_quotes)
        parts, position = [], 0
        while (run := plain.match(self._text, position)) and (stop := run.end()) < len(self._text):
            parts.append(run[0])
            part, position = (self._hash if self._text[stop] == "#" else self._open_quote)(stop)
            parts.append(part)
        return "".join([*parts, self._text[position:]])

    def _hash(self, start: int) -> tuple[str, int]:
        """What stands for the text from a # that starts a line, and where to go on."""
        end = self._line_end(start)
        line = self._text[start:end]
        is_comment = self.shape.is_comment(line, self.dialect.row(line))
        return ("", end) if is_comment else ("#", start + 1)

    def _open_quote(self, start: int) -> tuple[str, int]:
        """The same for a quote that opens a cell and is not closed on its line."""
        end, is_closed = self._long_cell(start)
        if is_closed and not self._swallows_rows(start, end):
            return self._text[start:end], end
        is_cut_short = self._line_end(start) == len(self._text)
        if not is_closed and (is_cut_short or not _most(self._fitting_lines(start, end))):
            self._refuse(start, "is never closed. The file may be truncated")
        end = self._line_end(start)
        return self.dialect.escape_open_quotes(self._text[start:end]), end

    def _long_cell(self, start: int) -> tuple[int, bool]:
        """Where the next quote is, reading on if need be, and whether it ends a cell."""
        while True:
            end, ending = self.dialect.next_quote(self._text, start)
            if ending or end - start > MAX_LINE:
                return end, ending == "closes"
            more = self._lines_to_next_quote()
            if not more and self.fragment.stop is not None:
                raise CutInsideQuotes(self.fragment.file.name)
            if not more:
                return end, False
            self._text = self._text[:start] + self.dialect.tidy(self._text[start:] + more)

    def _lines_to_next_quote(self) -> str:
        lines, length = [], 0
        while length <= MAX_LINE and (line := self.stream.readline(MAX_LINE)):
            lines.append(line)
            length += len(line)
            if self.dialect.quote in line:
                break
        return "".join(lines)

    def _swallows_rows(self, start: int, end: int) -> bool:
        """Whether the quotes are two strays: the lines of a real cell do not look like rows."""
        delimiters = self._text.count(self.dialect.delimiter, start, end)
        if self.layout.trusts_quotes or delimiters < self.shape.reach - 1:
            return False
        fitting = self._fitting_lines(start, end)
        ends_fit = fitting[0] and fitting[-1]
        if not _most(fitting) or (not ends_fit and len(fitting) <= _SHORT_CELL_LINES):
            return False
        has_inch_mark = self._text[end - 2].isdigit()
        # A writer that quotes other cells would have escaped a stray.
        may_be_stray = has_inch_mark or not self._has_quoted_cells
        if not self.shape.value_columns and (not may_be_stray or len(fitting) <= _SHORT_CELL_LINES):
            return False  # among nothing but words, lines look like rows by chance
        if not (self.shape.value_columns and may_be_stray and ends_fit):
            keep = as_option("data.quote", self.dialect.quote)
            self._refuse(
                start, f"spans lines that look like rows. If they are one cell, use {keep}"
            )
        return True

    @cached_property
    def _has_quoted_cells(self) -> bool:
        return any(cell["closed"] for cell in self.dialect.quoted_cell.finditer(self._text))

    def _fitting_lines(self, start: int, end: int) -> list[bool]:
        """For the first lines of this span and its last, whether each is a row on its own."""
        span = self._text[self._text.rfind("\n", 0, start) + 1 : self._line_end(end - 1)]
        *lines, last = span.split("\n")
        others = (line for line in lines if line.strip() and not line.startswith("# "))
        rows = map(self.dialect.row, [*islice(others, _JUDGED_LINES), last])
        quote = self.dialect.quote
        return [self.shape.fits(Row([cell.strip(quote) for cell in row.cells])) for row in rows]

    def _line_end(self, position: int) -> int:
        end = self._text.find("\n", position)
        return len(self._text) if end < 0 else end

    def _refuse(self, start: int, fault: str) -> NoReturn:
        if self.fragment.start:  # only the whole file tells the line, and which quotes open a cell
            raise CutInsideQuotes(self.fragment.file.name)
        line = self._lines_before + self._text.count("\n", 0, start) + 1
        raise DataError(
            f"{self.fragment.file.name}, line {line}: the quote that opens "
            f"{self._text[start : start + 40]!r} {fault}; if quotes are plain text in this file, "
            "use --set data.quote=''."
        )


def _most(flags: list[bool]) -> bool:
    return 2 * sum(flags) > len(flags)
