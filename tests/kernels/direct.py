"""The estimators as the textbooks write them, one term per row, and ways to call ours."""

from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from emberfit.execution.local import LocalExecutor
from emberfit.kernels.estimate import estimate_density, estimate_regression
from emberfit.kernels.table import InputTable, RowGroups
from emberfit.spec.load import parse_spec
from emberfit.workspace import Workspace

FORMULAS = {
    "epanechnikov": lambda u: 0.75 * (1 - u**2) * (abs(u) <= 1),
    "uniform": lambda u: 0.5 * (abs(u) <= 1),
    "triangular": lambda u: (1 - abs(u)) * (abs(u) <= 1),
    "biweight": lambda u: 15 / 16 * (1 - u**2) ** 2 * (abs(u) <= 1),
    "gaussian": lambda u: np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi),
}


def tolerance(kernel):
    return 1e-6 if kernel == "gaussian" else 1e-9


def density(x, grid, h, kernel="epanechnikov", w=None):
    return np.average(FORMULAS[kernel]((grid[:, None] - x) / h), axis=1, weights=w) / h


def regression(x, y, grid, h, kernel="epanechnikov", degree=0, w=1):
    """NaN where no row is in reach, and infinite where a slope rests on weights below 1e-14."""
    fits = []
    for point in grid:
        u = (x - point) / h
        weights = FORMULAS[kernel](u) * w
        near = weights > 0
        if not near.any() or abs(u).min() > 8:
            fits.append(np.nan)
            continue
        centre, mean = np.average(u, weights=weights), np.average(y, weights=weights)
        if degree and np.ptp(x[near]):
            spread = weights @ (u - centre) ** 2
            slope = weights @ ((u - centre) * (y - mean)) / spread
            mean = mean - slope * centre if spread > 1e-14 * weights.sum() else np.inf
        fits.append(mean)
    return np.array(fits)


def quantiles(x, y, grid, h, share, kernel="epanechnikov", w=1):
    weights = FORMULAS[kernel]((grid[:, None] - x) / h) * w
    return np.array(
        [
            np.quantile(y, share - 1e-13, weights=own, method="inverted_cdf")
            if own.any()
            else np.nan
            for own in weights
        ]
    )


def latency(rng, rows, slowdown=1):
    """Three in ten requests are cached. The slowest 3% may slow down."""
    ms = np.where(
        rng.random(rows) < 0.3, rng.lognormal(0.7, 0.25, rows), rng.lognormal(4.4, 0.9, rows)
    )
    return ms * np.where(ms > np.quantile(ms, 0.97), slowdown, 1)


def groups(folder, cases, partitions=1):
    """One table of many data sets, each a mapping of columns, so that one run serves them all."""
    tables = [pa.table({**case, "case": [name] * len(case["x"])}) for name, case in cases.items()]
    table, path = pa.concat_tables(tables), str(folder / f"{uuid4()}.parquet")
    table = table.take(np.random.default_rng(0).permutation(len(table)))
    pq.write_table(table, path, row_group_size=-(-len(table) // partitions))
    items = [RowGroups(path, [at]) for at in range(pq.read_metadata(path).num_row_groups)]
    executor = LocalExecutor(Workspace(folder, str(folder), None, cores=2))
    return (executor, items, {name: name for name in table.column_names}, set())


def estimate(source, kind, **settings):
    named = {"columns": "x"} if kind == "density" else {"x": "x", "y": "y"}
    values = {"name": "test", "kind": kind, "data": {"train": "rows"}, "by": "case"}
    spec = parse_spec(values | named | settings)
    return (estimate_density if kind == "density" else estimate_regression)(
        InputTable(spec, *source), spec
    )


def each(found):
    return [found.curves[at] for at in range(len(found.curves))]


def curves(source, kind, **settings):
    return {curve.facts["group"]: curve for curve in each(estimate(source, kind, **settings))}
