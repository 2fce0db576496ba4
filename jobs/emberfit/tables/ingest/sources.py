"""One input of a spec, opened: its files, cut into pieces, and its columns."""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import pairwise
from operator import add

from upath import UPath

from emberfit.errors import DataError
from emberfit.spec.data import Data, is_simulated
from emberfit.tables.columns import folded
from emberfit.tables.formats.choose import pieces_of
from emberfit.tables.formats.delimited import TextPiece
from emberfit.tables.formats.piece import Piece
from emberfit.tables.ingest.simulated import simulated_file
from emberfit.tables.ingest.window import Span
from emberfit.tables.ingest.workers import Engine, reduce_on
from emberfit.tables.locations import File, list_files, needs_spark
from emberfit.tables.watch import Watch
from emberfit.workspace import Workspace

_FEW_FILES = 100


@dataclass(frozen=True)
class Source:
    location: str
    pieces: list[Piece]
    files: int
    pruned_files: int = 0

    def describe(self) -> str:
        ways = list(dict.fromkeys(piece.describe() for piece in self.pieces))[:3]
        if len(sets := list(_column_sets(self.pieces))) > 1:
            partial = frozenset.union(*sets) - frozenset.intersection(*sets)
            ways.append(f"empty where a file lacks them: {_listed(partial)}")
        return "; ".join(ways)


@dataclass(frozen=True)
class Opener:
    workspace: Workspace
    engine: Engine
    scratch: UPath
    """A folder that executors see, for copies that last only as long as the reading."""
    watch: Watch = field(default_factory=Watch)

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
        if not (is_simulated(location) or needs_spark(location)):  # those are our own copies
            self.watch.add(location, files)
        engine = self.engine if len(files) > _FEW_FILES else None
        pieces = reduce_on(engine, lambda f: list(pieces_of(f, data, expected, span)), add, files)
        if not pieces:
            raise DataError(f"{location} is empty.")
        _check_one_table(pieces, data)
        return Source(location, pieces, len(files), len(listed) - len(files))

    def _files(self, location: str, part: str, data: Data, span: Span | None) -> list[File]:
        if is_simulated(location):
            return list_files(str(simulated_file(self.workspace, location)))
        if not needs_spark(location):
            return list_files(location)
        from emberfit.tables.ingest.staging import stage

        return stage(self.engine(), location, part, data.jdbc, span, self.scratch / part)


def _column_sets(pieces: list[Piece]) -> dict[frozenset[str], Piece]:
    """Each distinct set of columns, in the files' order, with a piece that has it."""
    return {frozenset(map(folded, p.columns)): p for p in pieces if p.columns is not None}


def _check_one_table(pieces: list[Piece], data: Data) -> None:
    """Files may add and drop columns over time, but tables that only share their keys differ."""
    essential = {folded(name) for name in (data.target, data.unit, data.time) if name}
    for (names, one), (others, other) in pairwise(_column_sets(pieces).items()):
        by_position = any(
            isinstance(p, TextPiece) and not p.layout.has_header for p in (one, other)
        )
        if by_position or essential & (names ^ others) or not _mostly_shared(names, others):
            raise DataError(
                f"{one.file.name} and {other.file.name} have different columns: only one has "
                f"{_listed(names ^ others)}. Name just the files of one table, "
                "with a glob such as folder/*.csv."
            )


def _mostly_shared(names: frozenset[str], others: frozenset[str]) -> bool:
    shared, is_nested = len(names & others), names < others or others < names
    return shared / len(names | others) >= (1 / 2 if is_nested and shared > 2 else 2 / 3)


def _listed(names: frozenset[str]) -> str:
    return ", ".join(sorted(names)[:8]) + " and more" * (len(names) > 8)
