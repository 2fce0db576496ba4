"""Stopping at missing-value codes, such as −999, in Parquet that is read without ingest."""

from collections.abc import Iterator
from itertools import product

import pyarrow.parquet as pq
from pyspark.sql import functions as F

from emberfit.errors import DataError
from emberfit.ingest.locations import File
from emberfit.ingest.profile import USUAL_CODES, Statistics
from emberfit.kernels.observations import Observations
from emberfit.kernels.source import Source
from emberfit.spec.kernels import KernelSpec


def refuse_undeclared_codes(
    source: Source, spec: KernelSpec, files: list[File], stored_as: dict[str, str]
) -> None:
    """As ingest would. The files' footers clear most columns, which then cost no pass."""
    numeric = {stored_as[n]: n for n in spec.numeric_columns() if not source.is_time(n)}
    doubtful = sorted({numeric[name] for name in _ending_in_codes(files, set(numeric))})
    if not doubtful:
        return
    from emberfit.ingest.diagnostics import undeclared_codes
    from emberfit.ingest.rules import Rules

    for concern in undeclared_codes(Rules(spec), spec.data.train, _statistics(source, doubtful)):
        raise DataError(concern)


def _ending_in_codes(files: list[File], names: set[str]) -> Iterator[str]:
    """Columns whose least or greatest value in some row group is a code, or is not recorded."""
    for footer in (pq.read_metadata(str(file.path)) for file in files):
        places = {footer.schema.column(at).path: at for at in range(footer.num_columns)}
        for name, group in product(names & places.keys(), range(footer.num_row_groups)):
            ends = footer.row_group(group).column(places[name]).statistics
            if not (ends and ends.has_min_max) or USUAL_CODES & {float(ends.min), float(ends.max)}:
                yield name


def _statistics(source: Source, names: list[str]) -> dict[str, Statistics]:
    """One pass: each column's codes with their counts, and the range of its other values."""
    stacked = Observations.stack(source.frame, [source.number(name) for name in names])
    x = F.col("x")
    code = F.when(x.isin(list(map(float, USUAL_CODES))), x).alias("code")
    groups = stacked.frame.where(F.abs(x) < float("inf")).groupBy(*stacked.keys, code)
    totals = F.count("*").alias("rows"), F.min(x).alias("low"), F.max(x).alias("high")
    found = {name: Statistics() for name in names}
    for row in groups.agg(*totals).toArrow().to_pylist():
        statistics = found[names[row.get("column", 0)]]
        if row["code"] is None:
            statistics.low, statistics.high = row["low"], row["high"]
        else:
            statistics.codes[row["code"]] = row["rows"]
    return found
