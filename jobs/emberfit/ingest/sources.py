"""One input of a spec, opened: its files, cut into fragments, and its columns."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import add

from upath import UPath

from emberfit.dataset.columns import folded
from emberfit.errors import DataError
from emberfit.execution.executor import Executor
from emberfit.ingest.changes import Watch
from emberfit.ingest.formats import delimited, json_lines, parquet, workbook
from emberfit.ingest.formats.fragment import Fragment
from emberfit.ingest.formats.request import ReadRequest
from emberfit.ingest.locations import File, list_files, needs_spark
from emberfit.ingest.simulated import simulated_file
from emberfit.ingest.window import Span
from emberfit.spec.data import Data, is_simulated
from emberfit.workspace import Workspace

FORMATS = {"parquet": parquet, "workbook": workbook, "jsonl": json_lines}
"""Tried in this order. Any other file is delimited text."""


@dataclass(frozen=True)
class Source:
    location: str
    fragments: list[Fragment]
    files: int
    pruned_files: int
    span: Span | None
    """The window outside which its rows are not read."""

    def joined(self) -> "Source":
        """With no file of lines cut."""
        return replace(self, fragments=[j for each in self.fragments if (j := each.joined())])

    def describe(self) -> str:
        ways = list(dict.fromkeys(fragment.description for fragment in self.fragments))[:3]
        if len(sets := list(_column_sets(self.fragments))) > 1:
            partial = frozenset.union(*sets) - frozenset.intersection(*sets)
            ways.append(f"empty where a file lacks them: {_listed(partial)}")
        return "; ".join(ways)


@dataclass(frozen=True)
class Opener:
    workspace: Workspace
    executor: Executor
    scratch: UPath
    """A folder that executors see, for copies that last only as long as the reading."""
    watch: Watch

    def open(
        self,
        location: str,
        origin: str,
        data: Data,
        expected: Collection[str] = (),
        span: Span | None = None,
        only: list[File] | None = None,
    ) -> Source:
        """`expected` are names that the header may hold, and `only` the files to read."""
        listed = only or self._files(location, origin, data, span)
        files = span.prune(listed) if span else listed
        if not (is_simulated(location) or needs_spark(location)):  # those are our own copies
            self.watch.add(location, files)
        fragments = self.executor.reduce(
            lambda file: [_fragments(ReadRequest(file, data, expected, span))], add, files
        )
        if not fragments:
            raise DataError(f"{location} is empty.")
        _check_one_table(fragments, data)
        return Source(location, fragments, len(files), len(listed) - len(files), span)

    def _files(self, location: str, origin: str, data: Data, span: Span | None) -> list[File]:
        if is_simulated(location):
            return list_files(str(simulated_file(self.workspace, location)))
        if not needs_spark(location):
            return list_files(location)
        from emberfit.ingest.staging import stage

        spark = self.executor.on_spark().session
        return stage(spark, location, origin, data.jdbc, span, self.scratch / origin)


def _fragments(request: ReadRequest) -> list[Fragment]:
    """A file's content decides its format, not its name. An empty file gives nothing."""
    if not request.file.size:
        return []
    found = (name for name, module in FORMATS.items() if module.recognises(request))
    name: str = request.data.format or next(found, "text")
    return list(FORMATS.get(name, delimited).fragments(request))


def _column_sets(fragments: list[Fragment]) -> dict[frozenset[str], Fragment]:
    """Each distinct set of columns, in the files' order, with a fragment that has it."""
    return {frozenset(map(folded, f.columns)): f for f in fragments if f.columns is not None}


def _check_one_table(fragments: list[Fragment], data: Data) -> None:
    """Files may add and drop columns over time, but tables that only share their keys differ."""
    essential = {folded(name) for name in (data.target, data.unit, data.time) if name}
    for (names, one), (others, other) in pairwise(_column_sets(fragments).items()):
        by_position = not (one.has_names and other.has_names)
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
