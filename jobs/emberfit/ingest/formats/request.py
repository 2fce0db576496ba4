"""What every format is given."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from emberfit.ingest.formats.lines import read_head
from emberfit.ingest.locations import File
from emberfit.ingest.window import Span
from emberfit.spec.data import Data


@dataclass(frozen=True)
class ReadRequest:
    file: File
    data: Data
    expected: Collection[str]
    """Names that a header may hold."""
    span: Span | None

    @cached_property
    def head(self) -> tuple[str, str]:
        """For formats of text: the first lines, and their encoding."""
        return read_head(self.file, self.data.encoding)
