"""What a spec says about how each column is to be read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import pyarrow as pa

from emberfit.dataset.columns import folded
from emberfit.ingest.cells.column import MISSING, Cells, Tally
from emberfit.ingest.cells.decide import Decision, Locale, Role, decide
from emberfit.ingest.cells.masks import cast_all
from emberfit.ingest.cells.trained import Trained
from emberfit.spec.data import Codes, Data
from emberfit.spec.pipeline import Spec

T = TypeVar("T")


@dataclass(frozen=True)
class Rules:
    spec: Spec
    trained: Trained | None = None
    """Set when the rows are to be scored."""
    attributes: frozenset[str] = frozenset()
    """The folded names of columns that the rows may lack, since data.join has them."""

    @property
    def data(self) -> Data:
        return self.spec.data

    @property
    def failure(self) -> str | None:
        return self.data.life.failure if self.data.life else None

    @property
    def derives_target(self) -> bool:
        life = self.data.life
        return bool(life and (life.all_failed or life.failure or life.events))

    @property
    def keeps_every_row(self) -> bool:
        """Scoring owes an answer to each row, if only that it could not be read."""
        return self.trained is not None

    @cached_property
    def named(self) -> list[str]:
        """Columns that take the spec's spelling."""
        extra = (self.failure, self.data.window_column)
        return list({folded(n): n for n in (*extra, *self.spec.named_columns()) if n}.values())

    @cached_property
    def keys(self) -> list[str]:
        """Columns without which a row has no place."""
        return [name for name in (self.data.unit, self.data.time) if name]

    def spelling(self, names: Iterable[str]) -> dict[str, str]:
        """By folded name: the spec's spelling, or else the first one seen."""
        return {folded(name): name for name in (*reversed(list(names)), *self.named)}

    def guards(self, name: str) -> bool:
        """Whether a bad cell in this column costs its row."""
        return name in self.named or self.spec.uses(name)

    def is_time(self, name: str) -> bool:
        return folded(name) in (folded(self.data.time or ""), folded(self.data.window_column or ""))

    def role(self, name: str) -> Role:
        declared = "boolean" if name == self.failure else _lookup(self.data.types, name)
        known = self.trained.columns.get(name) if self.trained else None
        trained = None if declared else known
        if trained:
            declared = trained.type if name in self.keys else trained.read_as
        return Role(
            declared=declared,
            measure=name == self.data.target or self.is_time(name),
            time=self.is_time(name),
            lossless=name == self.data.unit or not self.guards(name),
            trained=trained,
            may_show_unit=not (self.trained or name in self.keys or self.is_time(name)),
            trained_unit=known.unit if known else None,
        )

    def decide(self, tallies: Mapping[str, Tally], has_semicolons: bool = False) -> Decision:
        given = Locale(
            self.data.decimal, self.data.date_order, not has_semicolons, self.data.percent
        )
        return decide(tallies, {name: self.role(name) for name in tallies}, given, self.trained)

    def cells(self, name: str, written: pa.Array, typed: bool) -> Cells:
        """Codes for all columns spare the keys: unit 999 is a unit."""
        is_spared = name in self.keys and isinstance(self.data.missing, list)
        declared = [] if is_spared else codes_of(self.data.missing, name)
        real = self.not_missing(name)
        missing = tuple(code for code in (*MISSING, *declared) if code not in real)
        return Cells(written, missing, typed, self.is_time(name))

    def not_missing(self, name: str) -> list[str]:
        return codes_of(self.data.not_missing, name)

    def was_trained_on(self, name: str, value: float) -> bool:
        """Whether the number lies within the range that a scored column had in training."""
        known = self.trained.columns.get(name) if self.trained else None
        return bool(known and known.range[0] <= value <= known.range[1])

    def is_real(self, name: str, value: float) -> bool:
        """Whether data.not_missing lists the number, in any spelling."""
        codes = (cast_all(pa.array([code]), pa.float64()) for code in self.not_missing(name))
        return any(code is not None and code[0].as_py() == float(value) for code in codes)


def codes_of(codes: Codes, name: str) -> list[str]:
    return codes if isinstance(codes, list) else _lookup(codes, name) or []


def _lookup(by_column: Mapping[str, T], name: str) -> T | None:
    return next((value for key, value in by_column.items() if folded(key) == folded(name)), None)
