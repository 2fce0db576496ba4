"""The one aggregation behind every pass after the census: rows to per-cell power sums."""

from collections.abc import Iterator

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

Totals = dict[str, np.ndarray]


def power_sums(
    rows: DataFrame, cell: Column, t: Column, degrees: dict[str, int], weighted: bool, curves: int
) -> Iterator[tuple[Totals, Totals]]:
    """For each curve, its cells' `rows`, `low` and `high`, and the sums of `Cells.sums`.

    `degrees` gives each sum's highest power of t. Rows whose cell is null are left out.
    """
    terms = {"w": 0} | degrees
    if not weighted:  # w² is w
        terms["w"] = max(terms["w"], terms.pop("ww"))
    values = {"x": F.col("x"), "t": t, "curve": F.col("curve"), "cell": cell}
    values |= {"w": F.col("w")} if weighted else {}
    values |= {"y": F.col("y") - F.col("y_origin")} if "wy" in terms else {}
    totals = [F.count("*").alias("rows"), F.min("x").alias("low"), F.max("x").alias("high")]
    for name, degree in terms.items():
        for power in range(degree + 1):
            factors = [*(name if weighted else name.lstrip("w")), *"t" * power]
            if factors:
                totals.append(F.expr(f"sum({' * '.join(factors)}) AS {name}{power}"))
    keys = ["curve", "cell"] if curves > 1 else ["cell"]
    named = rows.select(*(value.alias(name) for name, value in values.items()))
    table = named.groupBy(*keys).agg(*totals).toArrow()

    found = {name: table[name].to_numpy() for name in table.column_names}
    found.setdefault("w0", found["rows"].astype(float))
    curve = found.get("curve", np.zeros(len(table), int))
    order = np.lexsort((found["low"], curve))
    order = order[table["cell"].is_valid().to_numpy()[order]]
    for at in np.split(order, np.searchsorted(curve[order], np.arange(1, curves))):
        sums = {
            name: np.array([found[f"{name}{power}"][at] for power in range(degree + 1)])
            for name, degree in terms.items()
        }
        yield {name: found[name][at] for name in ("rows", "low", "high")}, {"ww": sums["w"]} | sums
