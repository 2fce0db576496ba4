"""Reading a spec's sources together, so that a column means the same in all of them.

Formats are decided from the heads and checked against every cell by the scan that uses them. Only
if the whole input says otherwise is it scanned again.
"""

from dataclasses import dataclass, replace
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
from emberfit.ingest.cells.decide import Decision, Locale, decide
from emberfit.ingest.formats.delimited import TextFragment
from emberfit.ingest.formats.fragment import FRAGMENT_BYTES, Fragment, check_names
from emberfit.ingest.formats.lines import HEAD_BYTES
from emberfit.ingest.formats.records import CutInsideQuotes
from emberfit.ingest.rules import Rules
from emberfit.ingest.scan import ORIGINAL, REJECTED, Scan, ScanResult, add_tallies, cells_of
from emberfit.ingest.sources import Source
from emberfit.ingest.window import Span
from emberfit.storage.files import remove

_LEAST_WEIGHT = 256 << 10
"""What opening a file costs, as bytes read."""
_UNNUMBERED = "rejected-by-piece"

Tallies = dict[str, dict[str, Tally]]
"""By source, then by column."""


@dataclass
class Reading:
    sources: dict[str, Source]
    scanned: dict[str, ScanResult]
    decision: Decision


def read_sources(
    sources: dict[str, Source], rules: Rules, span: Span | None, executor: Executor, out: UPath
) -> Reading:
    """Write `out/<source>` and `out/rejected`. The span applies to the source `train`."""
    try:
        return _Reader(sources, rules, span, executor, out).read()
    except CutInsideQuotes:
        joined = {
            origin: replace(
                source, fragments=list(filter(None, (p.joined() for p in source.fragments)))
            )
            for origin, source in sources.items()
        }
        return _Reader(joined, rules, span, executor, out).read()


def given_locale(rules: Rules, source: Source) -> Locale:
    first = source.fragments[0]
    has_semicolons = isinstance(first, TextFragment) and first.layout.dialect.delimiter == ";"
    return Locale(rules.data.decimal, rules.data.date_order, not has_semicolons, rules.data.percent)


class _Reader:
    def __init__(
        self,
        sources: dict[str, Source],
        rules: Rules,
        span: Span | None,
        executor: Executor,
        out: UPath,
    ) -> None:
        self.sources, self.rules, self.span, self.out = sources, rules, span, out
        self.executor = executor
        self.spelling = rules.spelling([])

    def read(self) -> Reading:
        tallies = {origin: self._tally_head(source) for origin, source in self.sources.items()}
        for origin, source in self.sources.items():
            if source.fragments[0].columns is not None:  # so a wrong name costs no scan
                diagnostics.check_named_columns(
                    self.rules, origin, source.location, list(tallies[origin])
                )
        scans = self._scans(tallies, self._decide(tallies))
        scanned = self._scan(scans)

        tallies = {origin: found.tallies for origin, found in scanned.items()}
        for origin, source in self.sources.items():
            diagnostics.check_has_rows(
                source, scanned[origin], self.span if origin == "train" else None
            )
            check_names(source.location, list(tallies[origin]))
            diagnostics.check_named_columns(
                self.rules, origin, source.location, list(tallies[origin])
            )
        decision = self._decide(tallies)
        diagnostics.check_doubts(self.rules, self.sources["train"].location, decision)
        final = self._scans(tallies, decision)
        if any(final[origin].formats != scans[origin].formats for origin in final):
            scanned = self._scan(final)
        write_partition(self.out / "rejected" / "part-none.parquet", REJECTED.empty_table())
        for origin, found in scanned.items():
            self._number_lines(final[origin], self.sources[origin].fragments, found)
        remove(self.out / _UNNUMBERED)
        return Reading(self.sources, scanned, decision)

    def _tally_head(self, source: Source) -> dict[str, Tally]:
        fragment = source.fragments[0]
        tallies = {
            name: cells.tally()
            for block in islice(fragment.blocks(HEAD_BYTES), 1)
            for name, cells in cells_of(fragment, block, self.spelling, self.rules)
        }
        if not tallies:
            raise DataError(
                f"{fragment.file.name} has no JSON object with a key in its first lines."
            )
        headers = dict.fromkeys(tuple(each.columns or ()) for each in source.fragments)
        names = [*tallies, *chain(*headers)]  # later files may add columns
        self.spelling = self.rules.spelling([*self.spelling.values(), *names])
        spelt = {self.spelling[folded(name)]: Tally() for name in names}
        return spelt | tallies

    def _decide(self, tallies: Tallies) -> Decision:
        together: dict[str, Tally] = {}
        for columns in tallies.values():
            add_tallies(together, columns)
        roles = {name: self.rules.role(name) for name in together}
        given = given_locale(self.rules, self.sources["train"])
        return decide(together, roles, given, self.rules.trained)

    def _scans(self, tallies: Tallies, decision: Decision) -> dict[str, Scan]:
        return {
            origin: Scan(
                origin=origin,
                rules=self.rules,
                spelling=self.spelling,
                formats={name: decision.formats[name] for name in columns},
                span=self.span if origin == "train" else None,
                folder=self.out / origin,
                rejected=self.out / _UNNUMBERED,
                original=self._original(list(columns)) if origin == "train" else None,
            )
            for origin, columns in tallies.items()
        }

    def _original(self, columns: list[str]) -> pa.Schema | None:
        """A column keeps its stored type if the files agree on one, and is text otherwise."""
        if not self.rules.keeps_every_row:
            return None
        kinds: dict[str, set[pa.DataType]] = {}
        for fragment in self.sources["train"].fragments:
            for field in fragment.schema or pa.schema(dict.fromkeys(columns, pa.string())):
                name = self.spelling.get(folded(field.name), field.name)
                kinds.setdefault(name, set()).add(field.type)
        kinds |= {name: set() for name in columns if name not in kinds}
        return pa.schema({name: _common_type(own) for name, own in kinds.items()})

    def _scan(self, scans: dict[str, Scan]) -> dict[str, ScanResult]:
        """One pass for all sources."""
        for folder in (*scans, ORIGINAL, _UNNUMBERED):
            remove(self.out / folder)
        tasks = [
            (origin, partition)
            for origin in scans
            for partition in _partitions(self.sources[origin].fragments)
        ]
        return self.executor.reduce(
            lambda task: [{task[0]: scans[task[0]].run(task[1])}], _merge, tasks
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


def _weight(fragment: Fragment) -> int:
    return max(fragment.weight, _LEAST_WEIGHT)


def _partitions(fragments: list[Fragment]) -> list[dict[int, Fragment]]:
    """Numbered fragments, grouped so that a small file costs no task and Parquet file."""
    partitions: list[dict[int, Fragment]] = []
    weight = 0
    for number, fragment in enumerate(fragments):
        if not partitions or weight + _weight(fragment) > FRAGMENT_BYTES:
            partitions.append({})
            weight = 0
        partitions[-1][number] = fragment
        weight += _weight(fragment)
    return partitions


def _merge(found: dict[str, ScanResult], more: dict[str, ScanResult]) -> dict[str, ScanResult]:
    for origin, scanned in more.items():
        found.setdefault(origin, ScanResult()).add(scanned)
    return found
