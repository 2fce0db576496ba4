"""Reading a spec's sources together, so that a column means the same in all of them.

Forms are decided from the heads and checked against every cell by the scan that uses them. Only
if the whole input says otherwise is it scanned again.
"""

from dataclasses import dataclass, replace
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from emberfit.errors import DataError
from emberfit.runs.files import remove
from emberfit.tables.cells.column import Tally
from emberfit.tables.cells.decide import Decision, Habits, decide
from emberfit.tables.columns import folded
from emberfit.tables.formats.delimited import TextPiece
from emberfit.tables.formats.lines import HEAD_BYTES
from emberfit.tables.formats.piece import PIECE_BYTES, Piece, check_names
from emberfit.tables.formats.records import CutInsideQuotes
from emberfit.tables.ingest import refusals
from emberfit.tables.ingest.rules import Rules
from emberfit.tables.ingest.scan import ORIGINAL, REJECTED, Findings, Scan, add_tallies, cells_of
from emberfit.tables.ingest.sources import Source
from emberfit.tables.ingest.window import Span
from emberfit.tables.ingest.workers import Engine, reduce_on
from emberfit.tables.parts import read_part, write_part

_LEAST_WEIGHT = 256 << 10
"""What opening a file costs, as bytes read."""
_UNNUMBERED = "rejected-by-piece"

Tallies = dict[str, dict[str, Tally]]
"""By source, then by column."""


@dataclass
class Reading:
    sources: dict[str, Source]
    findings: dict[str, Findings]
    decision: Decision
    engine: Engine | None
    """None if the input is small enough to be handled in this process."""


def read_sources(
    sources: dict[str, Source], rules: Rules, span: Span | None, engine: Engine, out: UPath
) -> Reading:
    """Write `out/<source>` and `out/rejected`. The span applies to the source `train`."""
    try:
        return _Reader(sources, rules, span, engine, out).read()
    except CutInsideQuotes:
        joined = {
            part: replace(source, pieces=list(filter(None, (p.joined() for p in source.pieces))))
            for part, source in sources.items()
        }
        return _Reader(joined, rules, span, engine, out).read()


def given_habits(rules: Rules, source: Source) -> Habits:
    first = source.pieces[0]
    has_semicolons = isinstance(first, TextPiece) and first.layout.dialect.delimiter == ";"
    return Habits(rules.data.decimal, rules.data.date_order, not has_semicolons, rules.data.percent)


class _Reader:
    def __init__(
        self,
        sources: dict[str, Source],
        rules: Rules,
        span: Span | None,
        engine: Engine,
        out: UPath,
    ) -> None:
        self.sources, self.rules, self.span, self.out = sources, rules, span, out
        weights = [sum(map(_weight, source.pieces)) for source in sources.values()]
        self.engine = engine if max(weights) > PIECE_BYTES else None
        self.spelling = rules.spelling([])

    def read(self) -> Reading:
        tallies = {part: self._tally_head(source) for part, source in self.sources.items()}
        for part, source in self.sources.items():
            if source.pieces[0].columns is not None:  # so a wrong name costs no scan
                refusals.check_named_columns(self.rules, part, source.location, list(tallies[part]))
        scans = self._scans(tallies, self._decide(tallies))
        findings = self._scan(scans)

        tallies = {part: found.tallies for part, found in findings.items()}
        for part, source in self.sources.items():
            refusals.check_has_rows(source, findings[part], self.span if part == "train" else None)
            check_names(source.location, list(tallies[part]))
            refusals.check_named_columns(self.rules, part, source.location, list(tallies[part]))
        decision = self._decide(tallies)
        refusals.check_doubts(self.rules, self.sources["train"].location, decision)
        final = self._scans(tallies, decision)
        if any(final[part].forms != scans[part].forms for part in final):
            findings = self._scan(final)
        write_part(self.out / "rejected" / "part-none.parquet", REJECTED.empty_table())
        for part, found in findings.items():
            self._number_lines(final[part], self.sources[part].pieces, found)
        remove(self.out / _UNNUMBERED)
        return Reading(self.sources, findings, decision, self.engine)

    def _tally_head(self, source: Source) -> dict[str, Tally]:
        piece = source.pieces[0]
        tallies = {
            name: cells.tally()
            for block in islice(piece.blocks(HEAD_BYTES), 1)
            for name, cells in cells_of(piece, block, self.spelling, self.rules)
        }
        if not tallies:
            raise DataError(f"{piece.file.name} has no JSON object with a key in its first lines.")
        headers = dict.fromkeys(tuple(each.columns or ()) for each in source.pieces)
        names = [*tallies, *chain(*headers)]  # later files may add columns
        self.spelling = self.rules.spelling([*self.spelling.values(), *names])
        spelt = {self.spelling[folded(name)]: Tally() for name in names}
        return spelt | tallies

    def _decide(self, tallies: Tallies) -> Decision:
        together: dict[str, Tally] = {}
        for columns in tallies.values():
            add_tallies(together, columns)
        roles = {name: self.rules.role(name) for name in together}
        given = given_habits(self.rules, self.sources["train"])
        return decide(together, roles, given, self.rules.trained)

    def _scans(self, tallies: Tallies, decision: Decision) -> dict[str, Scan]:
        return {
            part: Scan(
                part=part,
                rules=self.rules,
                spelling=self.spelling,
                forms={name: decision.forms[name] for name in columns},
                span=self.span if part == "train" else None,
                folder=self.out / part,
                rejected=self.out / _UNNUMBERED,
                original=self._original(list(columns)) if part == "train" else None,
            )
            for part, columns in tallies.items()
        }

    def _original(self, columns: list[str]) -> pa.Schema | None:
        """A column keeps its stored type if the files agree on one, and is text otherwise."""
        if not self.rules.keeps_every_row:
            return None
        kinds: dict[str, set[pa.DataType]] = {}
        for piece in self.sources["train"].pieces:
            for field in piece.schema or pa.schema(dict.fromkeys(columns, pa.string())):
                name = self.spelling.get(folded(field.name), field.name)
                kinds.setdefault(name, set()).add(field.type)
        kinds |= {name: set() for name in columns if name not in kinds}
        return pa.schema({name: _common_type(own) for name, own in kinds.items()})

    def _scan(self, scans: dict[str, Scan]) -> dict[str, Findings]:
        """One Spark job for all sources."""
        for folder in (*scans, ORIGINAL, _UNNUMBERED):
            remove(self.out / folder)
        tasks = [(part, share) for part in scans for share in _shares(self.sources[part].pieces)]
        return reduce_on(
            self.engine, lambda task: {task[0]: scans[task[0]].run(task[1])}, _merge, tasks
        )

    def _number_lines(self, scan: Scan, pieces: list[Piece], found: Findings) -> None:
        """Tasks count lines from their piece's start; now they can count from the file's."""
        offsets = [0]
        for number, piece in enumerate(pieces[1:]):
            continues = piece.file == pieces[number].file
            offsets.append(offsets[-1] + found.lines.get(number, 0) if continues else 0)
        for number, example in found.examples + found.lost_failures:
            example["line"] += offsets[number]
        to = self.out / "rejected"
        copies = [(scan.rejects_of(n), offsets[n], to) for n in found.pieces_with_rejects]
        if copies:
            engine = self.engine if found.rejected > 10_000 else None
            reduce_on(engine, lambda copy: _copy_rejects(*copy), max, copies)


def _copy_rejects(path: UPath, lines_before: int, folder: UPath) -> str:
    """To another file, so that a task which is run twice counts those lines once."""
    rejects = read_part(path)
    position, lines = rejects.schema.get_field_index("line"), pc.add(rejects["line"], lines_before)
    return write_part(folder / path.name, rejects.set_column(position, "line", lines))


def _common_type(kinds: set[pa.DataType]) -> pa.DataType:
    kinds = {kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds}
    schemas = [pa.schema({"": kind}) for kind in kinds or [pa.string()]]
    try:
        common = pa.unify_schemas(schemas, promote_options="permissive")[0].type
    except pa.ArrowException:
        return pa.string()
    return pa.string() if common in (pa.large_string(), pa.string_view()) else common


def _weight(piece: Piece) -> int:
    return max(piece.weight, _LEAST_WEIGHT)


def _shares(pieces: list[Piece]) -> list[dict[int, Piece]]:
    """Numbered pieces, grouped so that small files do not each cost a task and a Parquet file."""
    shares: list[dict[int, Piece]] = []
    weight = 0
    for number, piece in enumerate(pieces):
        if not shares or weight + _weight(piece) > PIECE_BYTES:
            shares.append({})
            weight = 0
        shares[-1][number] = piece
        weight += _weight(piece)
    return shares


def _merge(found: dict[str, Findings], more: dict[str, Findings]) -> dict[str, Findings]:
    for part, findings in more.items():
        found.setdefault(part, Findings()).add(findings)
    return found
