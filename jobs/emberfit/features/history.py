"""Features from a row and the earlier rows of its life, and from nothing later."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from emberfit.features.frame import Frame
from emberfit.features.moments import ratio
from emberfit.features.stored import Stored


def trailing_sum(values: np.ndarray, position: np.ndarray, window: int) -> np.ndarray:
    """Each row plus up to `window` − 1 earlier rows of its life.

    Sums of 1, 2, 4, … rows are doubled and combined. Unlike differences of a running total, that
    gives a row the same bits whatever else is in the table.
    """

    def earlier(block: np.ndarray, lag: int) -> np.ndarray:
        shifted = np.roll(block, lag, axis=0)
        shifted[position < lag] = 0
        return shifted

    total, block, size, taken = np.zeros_like(values), values, 1, 0
    while True:
        if window & size:
            total += earlier(block, taken)
            taken += size
        if taken == window:
            return total
        block = block + earlier(block, size)
        size *= 2


def trailing_mean(values: np.ndarray, position: np.ndarray, window: int) -> np.ndarray:
    return trailing_sum(values, position, window) / np.minimum(position + 1, window)[:, None]


def last_readings(frame: Frame, sensors: list[str]) -> np.ndarray:
    """The sensors, with a gap filled by the life's last reading and not by the fleet's mean."""
    values, rows = frame.columns(sensors), np.arange(len(frame.position))
    for at, name in enumerate(sensors):
        if name in frame.blanks:
            read = np.where(frame.blanks[name] & (frame.position > 0), 0, rows)
            values[:, at] = values[np.maximum.accumulate(read), at]
    return values


def _unread(frame: Frame, sensors: list[str]) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """By sensor: the rows before a life's first reading, and for each the row of that reading."""
    found, rows = {}, np.arange(len(frame.position))
    for at, name in enumerate(sensors):
        if (blank := frame.blanks.get(name)) is not None:
            before = np.maximum.accumulate(np.where(blank, -1, rows)) < rows - frame.position
            following = np.minimum.accumulate(np.where(blank, rows[-1], rows)[::-1])[::-1]
            found[at] = rows[before], following[before]
    return found


class Changes(Stored):
    """Where counters began, how far they rose in the last few rows, and how long those took."""

    step: Literal["changes"] = "changes"
    counters: list[str]
    time: str | None
    """Set if its steps are irregular."""
    windows: list[int]

    def apply(self, frame: Frame) -> Frame:
        values, rows = last_readings(frame, self.counters), np.arange(len(frame.position))
        start = np.repeat((rows - frame.position)[:, None], len(self.counters), axis=1)
        for at, (unread, _) in _unread(frame, self.counters).items():
            waited = np.bincount(start[unread, at], minlength=len(rows))[start[:, at]]
            start[:, at] = np.minimum(start[:, at] + waited, rows)
        # The time is among the features where it is an age, which may have begun before the life.
        rising = [*self.counters, *(name for name in frame.names if name == self.time)]
        names = [f"{name}: at the start" for name in rising]
        blocks = [frame.columns(rising)[rows - frame.position]]
        for lag in self.windows:
            names += [f"{name}: change {lag}" for name in self.counters]
            blocks.append(
                values - np.take_along_axis(values, np.maximum(rows[:, None] - lag, start), 0)
            )
            if self.time:
                names.append(f"{self.time}: change {lag}")
                blocks.append(
                    (frame.age - frame.age[rows - np.minimum(frame.position, lag)])[:, None]
                )
        return frame.extended(names, blocks)


class Rolling(Stored):
    """Trailing means."""

    step: Literal["rolling"] = "rolling"
    sensors: list[str]
    windows: list[int]

    def apply(self, frame: Frame) -> Frame:
        values = frame.columns(self.sensors)
        names = [f"{name}: mean {window}" for window in self.windows for name in self.sensors]
        means = [trailing_mean(values, frame.position, window) for window in self.windows]
        return frame.extended(names, means)


class Trends(Stored):
    """For each window, the mean and a least-squares line; and the drift from early life.

    Every statistic is linear in its sensor, so a weighted sum of the sensors' statistics is that
    statistic of the weighted sum. The health index relies on this.
    """

    step: Literal["trends"] = "trends"
    sensors: list[str]
    windows: list[int]
    baseline: int
    from_first_reading: bool = False
    """Whether a sensor that is added during a life starts level, and not with a leap from the
    fleet's mean. Format 1 did not do this."""

    def statistics(self) -> list[str]:
        kinds = ("mean", "slope", "level", "drift")
        return ["baseline", *(f"{kind} {window}" for window in self.windows for kind in kinds)]

    def apply(self, frame: Frame) -> Frame:
        names = [f"{name}: {statistic}" for statistic in self.statistics() for name in self.sensors]
        return frame.extended(names, list(self._blocks(frame)))

    def _blocks(self, frame: Frame) -> Iterator[np.ndarray]:
        position, age = frame.position, frame.age[:, None]
        values = last_readings(frame, self.sensors)
        last_early_row = np.arange(len(values)) - np.maximum(position + 1 - self.baseline, 0)
        baseline = trailing_mean(values, position, self.baseline)[last_early_row]
        yield baseline
        unread = _unread(frame, self.sensors) if self.from_first_reading else {}
        filled = values.copy() if unread else values
        for at, (rows, first) in unread.items():
            values[rows, at] = values[first, at]
        terms = np.hstack([values, values * age, age, age**2])
        for window in self.windows:
            means = trailing_mean(terms, position, window)
            mean, product = np.hsplit(means[:, :-2], 2)
            middle, square = np.hsplit(means[:, -2:], 2)
            slope = ratio(product - mean * middle, square - middle**2)
            # A line through a few noisy points is wild: shrink it until the window has filled.
            slope *= np.minimum((position[:, None] + 1) / window, 1) ** 2
            for at, (rows, _) in unread.items():  # these must not see the reading that is to come
                mean[rows, at], slope[rows, at] = filled[rows, at], 0
            level = mean + slope * (age - middle)
            yield from (mean, slope, level, level - baseline)
