"""From typed columns to numbers: categories as codes and indicators, and dates as waves."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emberfit.dataset.columns import DEFAULT_LIMIT
from emberfit.dataset.partitions import matrix, numbers
from emberfit.dataset.plan import SERIES
from emberfit.features.frame import Frame
from emberfit.features.stored import Stored
from emberfit.ingest.cells.spelling import positions_in

SEASONS = {"year": 365.2425, "week": 7.0, "day": 1.0}
"""Periods in days."""
HARMONICS = 3
"""Enough to give each weekday its own level."""


def count_categories(column: pa.ChunkedArray) -> Counter[str]:
    counts = pc.value_counts(column.cast(pa.string()).drop_null())
    return Counter(dict(zip(*(field.to_pylist() for field in counts.flatten()), strict=True)))


def first_words(texts: pa.Array | pa.ChunkedArray, words: int) -> pa.Array | pa.ChunkedArray:
    """A long name often starts with its kind: a make, then a model, then the details."""
    split = pc.utf8_split_whitespace(pc.utf8_lower(texts.cast(pa.string())))
    return pc.binary_join(pc.list_slice(split, 0, words), " ")


def _stem_name(column: str, words: int) -> str:
    return f"{column}: first {words} word(s)"


class Encoder(Stored):
    numeric: list[str]
    scales: dict[str, float] = {}
    """The powers of 2 that divide columns whose squares might not fit in a double."""
    limits: dict[str, float] = {}
    """The size from which a column's value counts as missing."""
    categories: dict[str, list[str]]
    """Each column's commonest values. Any other, seen or not, has no indicator set."""
    rare: dict[str, list[str]] = {}
    """Those others that training saw."""
    stems: dict[str, list[list[str]]] = {}
    """For a column of long names, the first words that training saw, then the first two words."""
    dates: dict[str, list[str]]
    """Each column's seasons."""
    time: str | None
    aged: bool
    """Whether the time since a life's first row is a feature."""

    @property
    def columns(self) -> list[str]:
        time = [self.time] if self.time else []
        return list(dict.fromkeys([*self.numeric, *self.categories, *self.dates, *time]))

    def seen(self, column: str) -> list[str]:
        return self.categories[column] + self.rare.get(column, [])

    def code_names(self, column: str) -> list[str]:
        stems = range(1, 1 + len(self.stems.get(column, [])))
        return [column, *(_stem_name(column, words) for words in stems)]

    def sources(self, features: Iterable[str]) -> dict[str, list[str]]:
        """Features by the column that they come from. One of many columns stands for itself."""
        columns, found = set(self.columns), defaultdict(list)
        aliases = {f"age ({self.time})": str(self.time)}
        for feature in features:
            for part in [feature] if feature in columns else set(feature.split(" × ")):
                ends = [len(part), *(cut.start() for cut in re.finditer("=|: ", part))]
                source = next((part[:end] for end in ends if part[:end] in columns), part)
                found[aliases.get(source, source)].append(feature)
        return dict(found)

    def limit(self, column: str) -> float:
        return self.limits.get(column, DEFAULT_LIMIT)

    def apply(self, table: pa.Table) -> Frame:
        position = _position(table)
        time = numbers(table[self.time]) if self.time else position.astype(float)
        age = time - time[np.arange(len(time)) - position]
        values = matrix(table, self.numeric, [self.limit(name) for name in self.numeric])
        if self.scales:
            values = values / [self.scales.get(name, 1) for name in self.numeric]
        codes = dict(self._codes(table))
        first, last = [(f"age ({self.time})", age)] * self.aged, list(self._derived(table, codes))
        if first or last:
            columns = [own for _, own in first] + [values.T] + [own for _, own in last]
            values = np.vstack(columns).T
        names = [name for name, _ in first] + self.numeric + [name for name, _ in last]
        return Frame(names, values, position, age, codes=codes)

    def _codes(self, table: pa.Table) -> Iterator[tuple[str, np.ndarray]]:
        for name in self.categories:
            yield name, positions_in(self.seen(name), table[name])
            for words, known in enumerate(self.stems.get(name, []), 1):
                yield _stem_name(name, words), positions_in(known, first_words(table[name], words))

    def _derived(
        self, table: pa.Table, codes: dict[str, np.ndarray]
    ) -> Iterator[tuple[str, np.ndarray]]:
        for name, known in self.categories.items():
            yield from ((f"{name}={value}", codes[name] == at) for at, value in enumerate(known))
        for name, seasons in self.dates.items():
            yield from _trend_and_season(name, numbers(table[name]), seasons)


def _position(table: pa.Table) -> np.ndarray:
    rows = np.arange(table.num_rows)
    if SERIES not in table.schema.names:
        return np.zeros_like(rows)
    series = table[SERIES].to_numpy()
    starts = np.where(series != np.roll(series, 1), rows, 0)
    return rows - np.maximum.accumulate(starts)


def _trend_and_season(
    name: str, days: np.ndarray, seasons: list[str]
) -> Iterator[tuple[str, np.ndarray]]:
    yield f"{name}: trend", days
    for season in seasons:
        angle = 2 * np.pi * (days % SEASONS[season]) / SEASONS[season]
        for harmonic, wave in product(range(1, HARMONICS + 1), (np.sin, np.cos)):
            # Rounded, so that a wave which the rows only meet at its zeros is constant.
            yield f"{name}: {season} {wave.__name__} {harmonic}", wave(harmonic * angle).round(8)
