"""What every format gives."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from emberfit.dataset.columns import ADDED, folded
from emberfit.errors import DataError
from emberfit.ingest.locations import File

FRAGMENT_BYTES = 32 << 20
MAX_COLUMNS = 4096


@dataclass
class Block:
    """Consecutive rows, as text or in the types of their format."""

    table: pa.Table
    lines: NDArray[np.int64]
    """Each row's line, or its number in a format without lines, from the fragment's first as 1."""
    last_line: int
    broken: dict[int, tuple[str, str]] = field(default_factory=dict)
    """The reason and the text of rows that have no proper cells, by their position."""
    stored: pa.Table | None = None
    """In a format with types, the rows exactly as it holds them."""


@dataclass(frozen=True)
class Fragment(ABC):
    file: File
    weight: int
    """About how many bytes of cells it holds."""
    description: str
    """How it is read, in words."""
    columns: tuple[str, ...] | None = None
    """None if only reading every row would tell."""
    schema: pa.Schema | None = None
    """Of its blocks' `stored` rows."""

    @abstractmethod
    def blocks(self, size: int) -> Iterator[Block]:
        """Its rows, in blocks of about `size` bytes."""

    @property
    def has_names(self) -> bool:
        """Whether the file names its columns."""
        return True

    def joined(self) -> "Fragment | None":
        """What stands for this fragment when its file cannot be cut where it was."""
        return self


def check_names(file: str, names: Sequence[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise DataError(f"{file} has {len(names):,} columns; the limit is {MAX_COLUMNS:,}.")
    counts = Counter(map(folded, names))
    for name in names:
        if counts[folded(name)] > 1:
            raise DataError(
                f"{file} has duplicate column names: {name!r} appears {counts[folded(name)]} "
                "times, letter case aside. Give each column its own name."
            )
        if folded(name) in ADDED:
            raise DataError(f"{file}: the column name {name!r} is reserved. Rename the column.")
