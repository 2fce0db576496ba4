"""A made-up plant of compressors, as the tables that a real one keeps."""

from functools import cache

import numpy as np
import pandas as pd

_UNITS, _DAYS = 80, 240
_START = pd.Timestamp("2026-01-01")


@cache
def plant_tables() -> dict[str, pd.DataFrame]:
    """A bearing's fault starts at random and grows for weeks. Half are caught by a service."""
    random = np.random.default_rng(7)
    names = np.array([f"C{number:02}" for number in range(_UNITS)])
    frame = random.choice(["small", "large"], _UNITS)
    histories = [_history(random) for _ in names]
    damage = np.array([own for own, _ in histories])
    ends = pd.DataFrame(
        [(name, *end) for name, (_, own) in zip(names, histories, strict=True) for end in own],
        columns=["compressor", "day", "failed"],
    )
    unit, day = np.indices(damage.shape).reshape(2, -1)
    rows = pd.DataFrame({"compressor": names[unit], "day": day})
    fault, pressure = damage.ravel(), random.normal(7, 0.4, len(day))
    readings = rows.assign(
        pressure=pressure,
        vibration=random.normal(np.where(frame == "large", 4, 2.5)[unit] + 3 * fault**2, 0.25),
        oil_temperature=random.normal(45 + 3 * pressure + 9 * fault, 1.5),
    )
    alarms = rows[random.random(len(rows)) < 0.01 + 0.2 * fault**3]
    tables = {
        "readings": readings[random.random(len(rows)) > 0.02].round(2),
        "alarms": alarms.assign(code=random.choice(["oil", "surge"], len(alarms))),
        "failures": ends[ends.failed].drop(columns="failed"),
        "services": ends[~ends.failed].drop(columns="failed"),
    }
    dated = {
        name: own.assign(day=_START + pd.to_timedelta(own.day, "D")) for name, own in tables.items()
    }
    return dated | {"compressors": pd.DataFrame({"compressor": names, "frame": frame})}


def _history(random: np.random.Generator) -> tuple[np.ndarray, list[tuple[int, bool]]]:
    """Each day's damage, from 0 to 1; and each day that ends a life, with whether it failed."""
    damage, ends, day = np.zeros(2 * _DAYS), [], 0
    while (onset := day + int(random.exponential(120))) < _DAYS:
        grows, failed = int(random.integers(25, 55)), random.random() < 0.5
        day = onset + (grows if failed else int(grows * random.uniform(0.5, 0.95)))
        damage[onset : day + 1] = np.arange(day + 1 - onset) / grows
        ends += [(day, failed)] * (day < _DAYS)
        day += 1
    return damage[:_DAYS], ends
