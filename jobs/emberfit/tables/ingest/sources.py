"""One input of a spec, opened: its files, cut into pieces, and its columns."""

from collections.abc import Collection
from dataclasses import dataclass
from operator import add

from upath import UPath

from emberfit.errors import DataError
from emberfit.spec.data import Data, is_simulated
from emberfit.tables.columns import folded
from emberfit.tables.formats.choose import pieces_of
from emberfit.tables.formats.piece import Piece
from emberfit.tables.ingest.simulated import simulated_file
from emberfit.tables.ingest.window import Span
from emberfit.tables.ingest.workers import Engine, reduce_on
from emberfit.tables.locations import File, list_files, needs_spark
from emberfit.workspace import Workspace

_FEW_FILES = 100


@dataclass(frozen=True)
class Source:
    location: str
    pieces: list[Piece]
    files: int
    pruned_files: int = 0

    def describe(self) -> str:
        return "; ".join(list(dict.fromkeys(piece.describe() for piece in self.pieces))[:3])


@dataclass(frozen=True)
class Opener:
    workspace: Workspace
    engine: Engine
    scratch: UPath
    """A folder that executors see, for copies that last only as long as the reading."""

    def open(
        self,
        location: str,
        part: str,
        data: Data,
        expected: Collection[str] = (),
        span: Span | None = None,
    ) -> Source:
        """`expected` are names that the header may hold."""
        listed = self._files(location, part, data, span)
        files = span.prune(listed) if span else listed
        engine = self.engine if len(files) > _FEW_FILES else None
        pieces = reduce_on(engine, lambda f: list(pieces_of(f, data, expected, span)), add, files)
        if not pieces:
            raise DataError(f"{location} is empty.")
        _check_same_columns(pieces)
        return Source(location, pieces, len(files), len(listed) - len(files))

    def _files(self, location: str, part: str, data: Data, span: Span | None) -> list[File]:
        if is_simulated(location):
            return list_files(str(simulated_file(self.workspace, location)))
        if not needs_spark(location):
            return list_files(location)
        from emberfit.tables.ingest.staging import stage

        return stage(self.engine(), location, part, data.jdbc, span, self.scratch / part)


def _check_same_columns(pieces: list[Piece]) -> None:
    known = [piece for piece in pieces if piece.columns is not None]
    distinct = {frozenset(map(folded, piece.columns or ())): piece for piece in reversed(known)}
    if len(distinct) > 1:
        (names, one), (other_names, other) = list(distinct.items())[:2]
        raise DataError(
            f"{one.file.name} and {other.file.name} have different columns: only one has "
            f"{', '.join(sorted(names ^ other_names)[:8])}. Name just the files of one table, "
            "with a glob such as folder/*.csv."
        )
