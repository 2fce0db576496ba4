"""Seeded tables for the regression benchmarks. The target is `y`."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tests.benchmarks.harness import generated, scaled

FILE_VALUES = 8_000_000
LIFE = 100
SHAPES = {
    "small": (10_000, 10),
    "wide": (20_000, 1000),
    "units": (1_000_000, 10, True),
    "long": (50_000_000, 8),
}


def table(rows, columns, units=False):
    """A Parquet folder of correlated features and a noisy, partly nonlinear target."""
    rows = scaled(rows)

    def write(folder):
        folder.mkdir()
        step = FILE_VALUES // columns // LIFE * LIFE
        for start in range(0, rows, step):
            part = _rows(start, min(step, rows - start), columns, units)
            pq.write_table(part, folder / f"{start:010}.parquet")

    return generated(f"table-{rows}x{columns}{'-units' * units}", write)


def songs_sized():
    return table(515_345, 90)


def _rows(start, count, columns, units):
    random = np.random.default_rng(start)
    x = random.normal(size=(columns, count)) + 0.5 * random.normal(size=count)
    y = (1 / np.arange(1, columns + 1)) @ x + np.sin(2 * x[0]) * x[1] + random.normal(size=count)
    values = {f"x{at}": column.round(5) for at, column in enumerate(x)} | {"y": y}
    if units:
        values["unit"], values["cycle"] = np.divmod(np.arange(start, start + count), LIFE)
    return pa.table(values)
