"""What a model leans on: how far its predictions move when one input column is shuffled."""

from dataclasses import replace
from typing import Literal

import numpy as np
from typing_extensions import TypedDict

from emberfit.dataset.partitions import read_partition
from emberfit.dataset.plan import SERIES, with_their_lives
from emberfit.execution.executor import Executor
from emberfit.features.dataset import Dataset
from emberfit.features.frame import Frame
from emberfit.features.moments import Pairs
from emberfit.features.periods import PERIOD
from emberfit.models.blend import Blend

ROWS = 500
MOST_COLUMNS = 30
"""Those that the members themselves rate highest are measured."""
_CLEAR = 0.5
"""The correlation between changes in a column and in the prediction that makes a direction."""

Direction = Literal["rises", "falls", "mixed"]


class Importance(TypedDict):
    column: str
    share: float
    direction: Direction | None
    """Of the prediction, as the column rises. A category has none."""


def by_column(executor: Executor, data: Dataset, blend: Blend) -> list[Importance]:
    """Largest first. The shares add up to 1."""
    encoder, rated = data.features.encoder, blend.importance()
    rating = {own: sum(rated[n] for n in of) for own, of in encoder.sources(rated).items()}
    rating.pop(PERIOD, None)
    columns = sorted(rating, key=lambda own: -rating[own])[:MOST_COLUMNS]

    def measure(partitions: list[str]) -> list[tuple[float, Direction | None]]:
        frame = _some_rows(data, partitions)
        usual, sources = blend.predict(frame), encoder.sources([*frame.names, *frame.codes])
        order, found = np.random.default_rng(0).permutation(len(usual)), []
        for column in columns:
            names = sources.get(column, [])
            shuffled = _shuffled(frame, set(names), order)
            change = blend.predict(shuffled) - usual
            direction = None
            if names and column not in encoder.categories:
                moved = shuffled.columns(names[:1]) - frame.columns(names[:1])
                direction = _direction(moved, change)
            found.append((np.abs(change).mean(), direction))
        return found

    (found,) = executor.map(measure, [data.partitions]) if columns else [[]]
    total = sum(size for size, _ in found)
    ranked = sorted(zip(columns, found, strict=True), key=lambda own: -own[1][0])
    return [
        {"column": column, "share": size / total, "direction": direction}
        for column, (size, direction) in ranked
        if size
    ]


def _some_rows(data: Dataset, partitions: list[str]) -> Frame:
    """Outside the test set, from the first partition that has such rows."""
    segments, random = data.of_rows(data.plan.final().train), np.random.default_rng(0)
    tables = (with_their_lives(read_partition(own), segments) for own in partitions)
    table = next(filter(len, tables))
    if data.features.history == 0:
        return data.features.apply(table.take(random.permutation(len(table))[:ROWS]))
    series = table[SERIES].to_numpy()
    whole_lives = table.filter(series <= series[: 2 * ROWS][-1])
    return data.features.apply(whole_lives[: 20 * ROWS])


def _shuffled(frame: Frame, names: set[str], order: np.ndarray) -> Frame:
    """All of a column's features move together, so that they still agree."""
    values, columns = frame.values.copy(order="K"), [name in names for name in frame.names]
    values[:, columns] = values[:, columns][order]
    codes = {name: own[order] if name in names else own for name, own in frame.codes.items()}
    return replace(frame, values=values, codes=codes)


def _direction(moved: np.ndarray, change: np.ndarray) -> Direction:
    (correlation,) = Pairs.of(np.sign(moved), np.sign(change) * np.abs(change) ** 0.5).correlation()
    return "rises" if correlation > _CLEAR else "falls" if correlation < -_CLEAR else "mixed"
