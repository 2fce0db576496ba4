"""The default checks that Great Expectations runs on Spark, and that the profile answers too."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from emberfit.dataset.columns import Profile
from emberfit.spec.pipeline import Spec
from emberfit.validation.checks import Check, broken_by

Default = tuple[Check, int]
"""A check that its column has no empty cell or, if it has no column, the fewest rows."""


def defaults(spec: Spec, usual: int | None) -> Iterator[Default]:
    fewest, share = spec.checks.min_rows, spec.checks.min_share
    name = "There are rows" if fewest == 1 else f"There are at least {fewest:,} rows"
    advice = "Check the source, the data window and validate.min_rows."
    yield Check(name, True, advice=advice), fewest
    if usual is not None and share:
        name = f"There are at least {100 * share:g}% of the usual {usual:,} rows"
        advice = "If the input has really shrunk, lower validate.min_share."
        yield Check(name, True, advice=advice), round(share * usual)
    for role, column in (("unit", spec.data.unit), ("time", spec.data.time)):
        if column and spec.kind == "regression":
            yield Check(f"Every row has a {role}", True, column), 0


def answer(default: Default, rows: int, profiles: Mapping[str, Profile]) -> Check:
    check, fewest = default
    if not check.column:
        return replace(check, passed=rows >= fewest, detail=f"Found {rows:,}.")
    nulls = rows and profiles[check.column].nulls  # none, while ingest sets such rows aside
    return replace(check, passed=False, **broken_by(nulls, rows, [])) if nulls else check
