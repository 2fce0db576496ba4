"""data.logs: for each row, counts of its unit's earlier entries, and the time since the last."""

from collections.abc import Iterator
from math import log10

import numpy as np
import pyarrow as pa

from emberfit.dataset.columns import MICROS_PER_DAY, folded
from emberfit.dataset.partitions import ticks
from emberfit.errors import DataError
from emberfit.ingest.cells.decide import Locale, Role
from emberfit.ingest.cells.masks import matches, present
from emberfit.ingest.rules import Rules
from emberfit.ingest.side_tables.cells import Spellings, TypedTable, require_columns
from emberfit.ingest.side_tables.plan import LogPlan
from emberfit.ingest.small_table import SmallTable

MAX_KINDS = 24
"""Of one log. Rarer kinds count only among all entries."""

_FEW = 5
_FRACTION = r"^-?\d*[.,]\d*[1-9]"
_SPANS = 4
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400}
_CALENDAR = {
    f"{count}{unit}": count * _SECONDS[unit] * 1e6
    for unit, counts in {
        "s": (1, 15),
        "min": (1, 15),
        "h": (1, 6),
        "d": (1, 7, 30, 90, 365, 1095, 3650),
    }.items()
    for count in counts
}


class Log:
    """Entries in order of unit and time, so that those before a moment are found by bisection."""

    def __init__(self, plan: LogPlan, table: pa.Table, unit: str, time: str) -> None:
        self.plan, self.table, self.unit, self.time = plan, table, unit, time
        self.units = Spellings(table[unit])
        units, times = self.units.codes(table[unit]), ticks(table[time])
        order = np.lexsort((times, units))
        self._times, self._moments = np.append(times[order], np.nan), np.unique(times)
        self._places = self._place(units[order], times[order])
        self._kinds = [np.flatnonzero(is_kind[order]) for is_kind in self._kind_masks()]

    def columns(self, rows: pa.Table) -> dict[str, pa.Array]:
        units, times = self.units.codes(rows[self.unit]), ticks(rows[self.time])
        # An entry that has only a date may have come at any hour of it, so its day must be over.
        now = times - times % MICROS_PER_DAY if self.table[self.time].type == pa.date32() else times
        first, end = self._before(units, np.full(len(rows), -np.inf)), self._before(units, now)
        starts = [self._before(units, now - span) for span in self.plan.spans.values()]
        scale = MICROS_PER_DAY if pa.types.is_temporal(rows[self.time].type) else 1
        since_last = np.where(end > first, times - self._times[end - 1], np.nan) / scale
        values: list[np.ndarray] = [since_last, *(end - start for start in starts)]
        for entries in self._kinds:
            so_far = entries.searchsorted(end)
            values += [so_far - entries.searchsorted(start) for start in starts]
        unplaced = np.isnan(times) | ~present(rows[self.unit])
        return {
            name: pa.array(own.astype(float), mask=unplaced | np.isnan(own))
            for name, own in zip(self.plan.columns, values, strict=True)
        }

    def _before(self, units: np.ndarray, times: np.ndarray) -> np.ndarray:
        """How many entries are of an earlier unit, or of this one at an earlier time."""
        return self._places.searchsorted(self._place(units, times))

    def _place(self, units: np.ndarray, times: np.ndarray) -> np.ndarray:
        return units * (len(self._moments) + 1) + self._moments.searchsorted(times)

    def _kind_masks(self) -> Iterator[np.ndarray]:
        for column, kinds in self.plan.kinds.items():
            known = Spellings(pa.chunked_array([kinds], pa.string()))
            codes = known.codes(self.table[column])
            yield from (codes == code for code in range(len(kinds)))


def read_entries(
    table: SmallTable, plan: LogPlan | None, rules: Rules, locale: Locale, are_dates: bool
) -> pa.Table:
    """The entries that have a unit and a time. All other columns are text."""
    unit, time = rules.keys
    require_columns(table, [unit, time, *(plan.kinds if plan else ())])
    spelling = {folded(name): name for name in (unit, time, *(plan.kinds if plan else ()))}
    roles = dict.fromkeys((table.names | spelling).values(), Role(declared="text"))
    typed = TypedTable.of(table, roles | {time: Role(measure=True, time=True)}, rules, locale)
    clock, rows = typed.decision.formats[time].clock, typed.rows
    rows = rows.filter(present(rows[unit]) & present(rows[time]))
    kind = rows[time].type
    if len(rows) and (kind in (pa.string(), pa.bool_()) or are_dates != pa.types.is_temporal(kind)):
        wanted = "dates" if are_dates else "numbers"
        raise DataError(f"{table.location}: {time!r} must hold {wanted}, as it does in the rows.")
    return rows.drop_columns([clock] if clock else [])


def spans_for(step: float, are_dates: bool) -> dict[str, float]:
    """From the usual time between a unit's rows. They are round, so that retraining keeps them."""
    if not are_dates:
        unit = 10.0 ** round(log10(step))
        return {f"{count * unit:.12g}": count * unit for count in (1, 5, 20, 100)}
    labels, lengths = list(_CALENDAR), np.array(list(_CALENDAR.values()))
    first = int(np.abs(np.log(lengths[: 1 - _SPANS] / MICROS_PER_DAY / step)).argmin())
    last = max(first + _SPANS - 1, labels.index("7d"))
    chosen = [labels[round(at)] for at in np.linspace(first, last, _SPANS)]
    return {label: _CALENDAR[label] for label in chosen}


def kinds_in(entries: pa.Table, keys: list[str]) -> dict[str, list[str]]:
    """The commonest values of the columns that sort entries into kinds."""
    columns = entries.drop_columns(keys).column_names
    found = [(-n, name, kind) for name in columns for kind, n in _kinds(entries[name]).items()]
    kinds: dict[str, list[str]] = {}
    for name, kind in sorted(own[1:] for own in sorted(found)[:MAX_KINDS]):
        kinds.setdefault(name, []).append(kind)
    return kinds


def _kinds(column: pa.ChunkedArray) -> dict[str, int]:
    """With their counts. Ids and messages have none, being mostly rare, nor do fractions."""
    cells = column.drop_null()
    distinct = cells.unique()
    if len(distinct) > max(len(cells) / 2, _FEW) or matches(distinct, _FRACTION).any():
        return {}
    spellings = Spellings(cells)
    counts = np.bincount(spellings.codes(cells))
    kinds = {spellings.known[at]: counts[at] for at in np.flatnonzero(counts)}
    cover_most = 2 * np.sort(counts)[-MAX_KINDS:].sum() >= len(cells)
    return kinds if len(kinds) > 1 and cover_most else {}
