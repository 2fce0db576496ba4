"""The matrix that feature steps pass along, with what they need to know of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Frame:
    names: list[str]
    values: np.ndarray
    """Rows × features."""
    position: np.ndarray
    """How many rows of the same life come before each row."""
    age: np.ndarray
    """The time since the life's first row."""
    blanks: dict[str, np.ndarray] = field(default_factory=dict)
    """For each feature with imputed values, which rows those are."""
    regime: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    """Each row's operating regime, once a step has found more than one."""
    codes: dict[str, np.ndarray] = field(default_factory=dict)
    """For each category column, each row's value as a number: 0 is the commonest, −1 unknown."""

    def columns(self, names: Sequence[str]) -> np.ndarray:
        if names == self.names:
            return self.values.copy(order="F")
        index = {name: at for at, name in enumerate(self.names)}
        return self.values[:, [index[name] for name in names]]

    def extended(self, names: Sequence[str], blocks: Sequence[np.ndarray]) -> Self:
        return replace(self, names=[*self.names, *names], values=np.hstack([self.values, *blocks]))

    def take(self, rows: np.ndarray) -> Self:
        """For models that read one row at a time: it cuts lives apart."""
        return replace(
            self,
            values=self.values[rows],
            position=self.position[rows],
            age=self.age[rows],
            blanks={name: own[rows] for name, own in self.blanks.items()},
            regime=self.regime[rows] if len(self.regime) else self.regime,
            codes={name: own[rows] for name, own in self.codes.items()},
        )

    def lives(self) -> list[slice]:
        starts = np.flatnonzero(self.position == 0)
        return list(map(slice, starts, [*starts[1:], len(self.position)]))
