"""Reading a spec's sources together, so that a column means the same in all of them.

Formats are decided from the heads and checked against every cell by the scan that uses them. Only
if the whole input says otherwise is it scanned again.
"""

from dataclasses import dataclass, field
from functools import reduce
from itertools import chain, islice, starmap

import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from emberfit.dataset.columns import folded
from emberfit.dataset.partitions import read_partition, write_partition
from emberfit.errors import DataError
from emberfit.execution.executor import Executor
from emberfit.ingest import diagnostics
from emberfit.ingest.cells.column import Tally
from emberfit.ingest.cells.decide import Decision, without_units
from emberfit.ingest.formats.delimited import TextFragment
from emberfit.ingest.formats.fragment import FRAGMENT_BYTES, Fragment, check_names
from emberfit.ingest.formats.lines import HEAD_BYTES
from emberfit.ingest.formats.records import CutInsideQuotes
from emberfit.ingest.profile import add_by_name
from emberfit.ingest.rules import Rules
from emberfit.ingest.scan import ORIGINAL, REJECTED, UNNUMBERED, Scan, ScanResult, cells_of
from emberfit.ingest.sources import Source
from emberfit.storage.files import remove

_LEAST_WEIGHT = 256 << 10
"""What opening a file costs, as bytes read."""

Tallies = dict[str, dict[str, Tally]]
"""By source, then by column."""


@dataclass
class Reading:
    sources: dict[str, Source]
    scanned: dict[str, ScanResult]
    decision: Decision


def read_sources(
    sources: dict[str, Source], rules: Rules, executor: Executor, out: UPath
) -> Reading:
    """Write `out/<source>` and `out/rejected`."""
    try:
        return _Reader(sources, rules, executor, out).read()
    except CutInsideQuotes:
        joined = {origin: source.joined() for origin, source in sources.items()}
        return _Reader(joined, rules, executor, out).read()


@dataclass
class _Reader:
    sources: dict[str, Source]
    rules: Rules
    executor: Executor
    out: UPath
    spelling: dict[str, str] = field(default_factory=dict)
    """Of the columns in the heads that have been read so far."""

    def read(self) -> Reading:
        self.spelling = self.rules.spelling([])
        tallies = {origin: self._tally_head(source) for origin, source in self.sources.items()}
        for origin, source in self.sources.items():
            if source.fragments[0].columns is not None:  # so a wrong name costs no scan
                diagnostics.check_columns(self.rules, origin, source.location, tallies[origin])
        scans = self._scans(tallies, self._decide(tallies))
        scanned = self._scan(scans)

        tallies = {origin: found.tallies for origin, found in scanned.items()}
        for origin, source in self.sources.items():
            is_part = source.span or source.pruned_files  # if empty, it is for validation to judge
            if not scanned[origin].read and not (is_part and tallies[origin]):
                raise DataError(f"{source.location} has a header but no rows.")
            check_names(source.location, list(tallies[origin]))
            diagnostics.check_columns(self.rules, origin, source.location, tallies[origin])
        decision = self._decide(tallies)
        diagnostics.check_doubts(self.rules, self.sources["train"].location, decision)
        final = self._scans(tallies, decision)
        if any(final[origin].formats != scans[origin].formats for origin in final):
            scanned = self._scan(final)
        write_partition(self.out / "rejected" / "part-none.parquet", REJECTED.empty_table())
        for origin, found in scanned.items():
            self._number_lines(final[origin], self.sources[origin].fragments, found)
            # So that advice on a column's stray words names `error`, and not `74 bhp`.
            found.tallies = without_units(found.tallies, decision.units)
        remove(self.out / UNNUMBERED)
        return Reading(self.sources, scanned, decision)

    def _tally_head(self, source: Source) -> dict[str, Tally]:
        fragment = source.fragments[0]
        tallies = {
            name: cells.tally()
            for block in islice(fragment.blocks(HEAD_BYTES), 1)
            for name, cells in cells_of(fragment, block, self.spelling, self.rules)
        }
        if not tallies:
            name = fragment.file.name
            raise DataError(f"{name} has no JSON object with a key in its first lines.")
        headers = dict.fromkeys(tuple(each.columns or ()) for each in source.fragments)
        names = [*tallies, *chain(*headers)]  # later files may add columns
        self.spelling = self.rules.spelling([*self.spelling.values(), *names])
        spelt = {self.spelling[folded(name)]: Tally() for name in names}
        return spelt | tallies

    def _decide(self, tallies: Tallies) -> Decision:
        first = self.sources["train"].fragments[0]
        has_semicolons = isinstance(first, TextFragment) and first.layout.dialect.delimiter == ";"
        return self.rules.decide(reduce(add_by_name, tallies.values(), {}), has_semicolons)

    def _scans(self, tallies: Tallies, decision: Decision) -> dict[str, Scan]:
        scans = {}
        for origin, source in self.sources.items():
            formats = {name: decision.formats[name] for name in tallies[origin]}
            is_scored = origin == "train" and self.rules.keeps_every_row
            original = self._original(list(formats)) if is_scored else None
            scans[origin] = Scan(
                origin, self.rules, self.spelling, formats, source.span, self.out, original
            )
        return scans

    def _original(self, columns: list[str]) -> pa.Schema:
        """A column keeps its stored type if the files agree on one, and is text otherwise."""
        kinds: dict[str, set[pa.DataType]] = {}
        for fragment in self.sources["train"].fragments:
            for column in fragment.schema or pa.schema(dict.fromkeys(columns, pa.string())):
                name = self.spelling.get(folded(column.name), column.name)
                kinds.setdefault(name, set()).add(column.type)
        kinds |= {name: set() for name in columns if name not in kinds}
        return pa.schema({name: _common_type(own) for name, own in kinds.items()})

    def _scan(self, scans: dict[str, Scan]) -> dict[str, ScanResult]:
        """One pass for all sources."""
        for folder in (*scans, ORIGINAL, UNNUMBERED):
            remove(self.out / folder)
        tasks = [(origin, own) for origin in scans for own in _partitions(self.sources[origin])]
        return self.executor.reduce(
            lambda task: [{task[0]: scans[task[0]].run(task[1])}], add_by_name, tasks
        )

    def _number_lines(self, scan: Scan, fragments: list[Fragment], found: ScanResult) -> None:
        """Tasks count lines from their fragment's start; now they can count from the file's."""
        offsets = [0]
        for number, fragment in enumerate(fragments[1:]):
            continues = fragment.file == fragments[number].file
            offsets.append(offsets[-1] + found.lines.get(number, 0) if continues else 0)
        for number, example in found.examples + found.lost_failures:
            example["line"] += offsets[number]
        to = self.out / "rejected"
        copies = [(scan.rejects_of(n), offsets[n], to) for n in found.fragments_with_rejects]
        if copies:
            self.executor.map_partitions(lambda own: starmap(_copy_rejects, own), copies)


def _copy_rejects(path: UPath, lines_before: int, folder: UPath) -> str:
    """To another file, so that a task which is run twice counts those lines once."""
    rejects = read_partition(path)
    position, lines = rejects.schema.get_field_index("line"), pc.add(rejects["line"], lines_before)
    return write_partition(folder / path.name, rejects.set_column(position, "line", lines))


def _common_type(kinds: set[pa.DataType]) -> pa.DataType:
    kinds = {kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds}
    schemas = [pa.schema({"": kind}) for kind in kinds or [pa.string()]]
    try:
        common = pa.unify_schemas(schemas, promote_options="permissive")[0].type
    except pa.ArrowException:
        return pa.string()
    return pa.string() if common in (pa.large_string(), pa.string_view()) else common


def _partitions(source: Source) -> list[dict[int, Fragment]]:
    """Numbered fragments, grouped so that a small file costs no task and Parquet file."""
    partitions: list[dict[int, Fragment]] = []
    total = 0
    for number, fragment in enumerate(source.fragments):
        weight = max(fragment.weight, _LEAST_WEIGHT)
        if not partitions or total + weight > FRAGMENT_BYTES:
            partitions.append({})
            total = 0
        partitions[-1][number] = fragment
        total += weight
    return partitions
