"""Seeded stand-ins for real files, so that the shipped specs run out of the box."""

from collections.abc import Callable
from functools import partial
from hashlib import sha256
from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from upath import UPath

from emberfit.errors import DataError, did_you_mean
from emberfit.ingest.simulated_plant import plant_tables
from emberfit.spec.data import SIMULATED
from emberfit.storage.files import as_path, write_whole
from emberfit.workspace import Workspace

Readings = NDArray[np.float64]

_SENSORS = 21
_CONSTANT_SENSORS = [0, 4, 9, 15, 17, 18]


def simulated_file(workspace: Workspace, location: str) -> UPath:
    """The file that `simulated:NAME` stands for, beside the run folders so executors see it."""
    name = location.removeprefix(SIMULATED)
    if name not in FILES:
        raise DataError(f"{location}: no such simulated file. {did_you_mean(name, FILES)}")
    content = FILES[name]()
    path = as_path(workspace.runs) / "_simulated" / sha256(content).hexdigest()[:12] / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, content)
    return path


def _fleet(units: int, seed: int) -> list[Readings]:
    """Whole lives in C-MAPSS's layout. Wear rises exponentially from a unit's own start to 1."""
    design = np.random.default_rng(0)
    level = design.uniform(10, 2000, _SENSORS).round(2)
    noise = level * design.uniform(0.0005, 0.004, _SENSORS)
    noise[_CONSTANT_SENSORS] = 0
    response = noise * design.uniform(2, 7, _SENSORS) * design.choice([-1, 1], _SENSORS)

    random = np.random.default_rng(seed)
    lives = []
    for unit in range(1, units + 1):
        length = int(128 + random.gamma(3, 26))
        cycle = np.arange(1, length + 1)
        start, rate = random.uniform(0, 0.25), random.normal(4, 0.4)
        wear = start + (1 - start) * np.expm1(rate * cycle / length) / np.expm1(rate)
        settings = random.normal([0, 0, 100], [0.002, 0.0003, 0], (length, 3))
        sensors = random.normal(level + np.outer(wear, response), noise)
        lives.append(np.column_stack([np.full(length, unit), cycle, settings, sensors]))
    return lives


def _test_fleet() -> tuple[Readings, Readings]:
    """Units that are stopped before they fail, and the life that each had left."""
    lives = _fleet(40, seed=2)
    left = np.random.default_rng(3).integers(7, [min(145, len(life) - 31) for life in lives])
    rows = np.vstack([life[:-cut] for life, cut in zip(lives, left, strict=True)])
    return rows, left.astype(float)


def _turbofan_text(rows: Readings) -> bytes:
    return _text(rows, " ".join(["%d", "%d", *["%.4f"] * (3 + _SENSORS)]) + "  ")


def _songs() -> bytes:
    random = np.random.default_rng(4)
    timbre = random.normal(size=(5000, 12)) + 0.4 * random.normal(size=(5000, 1))
    linear = timbre[:, :6] @ [7, -4, -3, 0, 1.5, -3]
    products = 4 * timbre[:, 0] * timbre[:, 1] - 3 * timbre[:, 2] * timbre[:, 5]
    year = (1975 + linear + products + random.normal(0, 11, 5000)).round().clip(1922, 2011)
    return _text(np.column_stack([year, 0.5 + timbre / 10]), "%.1f" + ",%.9f" * 12)


def _normal() -> bytes:
    return _text(np.random.default_rng(5).normal(2, 3, 15_000), "%.9f", "x")


def _sine() -> bytes:
    random = np.random.default_rng(6)
    x = random.uniform(0, 1, 1500)
    y = np.sin(x / (0.05 * np.pi)) + random.normal(0, 0.1, 1500)
    return _text(np.column_stack([x, y]), "%.9f,%.9f", "x,y")


def _plant(table: str) -> bytes:
    return plant_tables()[table].to_csv(index=False).encode()


def _text(rows: Readings, line: str, header: str = "") -> bytes:
    buffer = BytesIO()
    np.savetxt(buffer, rows, fmt=line, header=header, comments="")
    return buffer.getvalue()


FILES: dict[str, Callable[[], bytes]] = {
    "turbofan_train.txt": lambda: _turbofan_text(np.vstack(_fleet(60, seed=1))),
    "turbofan_test.txt": lambda: _turbofan_text(_test_fleet()[0]),
    "turbofan_truth.txt": lambda: _text(_test_fleet()[1], "%d "),
    "songs.txt": _songs,
    "normal.csv": _normal,
    "sine.csv": _sine,
    **{
        f"plant_{name}.csv": partial(_plant, name)
        for name in ("readings", "compressors", "alarms", "failures", "services")
    },
}
