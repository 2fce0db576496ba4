"""Great Expectations on a Spark DataFrame.

The first pass asks only whether each expectation holds, which GX bundles into one aggregate.
Counts and example rows cost a job or two each, so only failures get them.
"""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import great_expectations as gx
from great_expectations.core import ExpectationValidationResult
from great_expectations.core.batch import Batch
from great_expectations.data_context import AbstractDataContext
from great_expectations.data_context.types import base as gx_config
from great_expectations.exceptions import GreatExpectationsError, MetricResolutionError
from great_expectations.execution_engine import SparkDFExecutionEngine
from great_expectations.expectations import expectation as kinds
from great_expectations.expectations.expectation import Expectation
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
from great_expectations.expectations.registry import (
    get_expectation_impl,
    list_registered_expectation_implementations,
)
from great_expectations.validator.validator import Validator
from pyspark import errors as spark_errors
from pyspark.sql import DataFrame
from upath import UPath

from emberfit.errors import SpecError, did_you_mean
from emberfit.validation.checks import EXAMPLE_ROWS, Check, broken_by
from emberfit.validation.defaults import Default

MAX_EXPLAINED = 20
"""How many failed expectations get a count and example rows."""

_ROW_BY_ROW = (
    kinds.ColumnMapExpectation,
    kinds.ColumnPairMapExpectation,
    kinds.MulticolumnMapExpectation,
)
_WITH_EXAMPLES = {
    "result_format": "BASIC",
    "include_unexpected_rows": True,
    "partial_unexpected_count": EXAMPLE_ROWS,
}
_COLUMN_KEYS = ("column", "column_A", "column_B")
_NOT_SHOWN = {*_COLUMN_KEYS, "batch_id", "result_format", "catch_exceptions"}
_MISFITS = (
    spark_errors.AnalysisException,
    spark_errors.DateTimeException,
    spark_errors.IllegalArgumentException,
    GreatExpectationsError,
    TypeError,
    ValueError,
)
"""What is raised for an expectation that does not suit its column, unlike for a failing engine."""


def read_suite(location: str) -> list[Expectation]:
    """Built one by one, since GX's own loader drops an expectation that it cannot read."""
    try:
        suite = json.loads(UPath(location).read_bytes())
    except (OSError, ValueError) as error:
        raise SpecError(f"validate.suite: cannot read {location}: {error}") from None
    if not isinstance(suite, dict) or not isinstance(suite.get("expectations"), list):
        raise SpecError(f'{location}: a suite is a JSON object with a list of "expectations".')
    expectations = []
    for position, entry in enumerate(suite["expectations"], 1):
        try:
            expectations.append(_build(entry, suite.get("suite_parameters") or {}))
        except (GreatExpectationsError, TypeError, ValueError) as error:
            cause = " ".join(str(error.__cause__ or error).split())
            raise SpecError(f"{location}: expectation {position}: {cause}") from None
    return expectations


def as_expectation(default: Default) -> Expectation:
    check, fewest = default
    notes: dict[str, Any] = {"description": check.name, "meta": {"advice": check.advice}}
    if check.column:
        return gx.expectations.ExpectColumnValuesToNotBeNull(column=check.column, **notes)
    return gx.expectations.ExpectTableRowCountToBeBetween(min_value=fewest, **notes)


def is_row_by_row(expectation: Expectation) -> bool:
    return isinstance(expectation, _ROW_BY_ROW)


def columns_of(expectation: Expectation) -> list[str]:
    named = [getattr(expectation, key, None) for key in _COLUMN_KEYS]
    listed = getattr(expectation, "column_list", []) if is_row_by_row(expectation) else []
    return [name for name in (*named, *listed) if name]


def check(frame: DataFrame, expectations: Sequence[Expectation]) -> list[Check]:
    """One outcome per expectation, in their order. An engine's error is raised as it is."""
    present = {name.casefold() for name in frame.columns}
    checks, runnable = {}, {}
    for at, expectation in enumerate(expectations):
        if absent := [name for name in columns_of(expectation) if name.casefold() not in present]:
            detail = f"There is no column {absent[0]!r}. {did_you_mean(absent[0], frame.columns)}"
            checks[at] = _outcome(expectation, passed=False, detail=detail)
        else:
            runnable[at] = expectation
    results = _evaluate(frame, runnable, "BOOLEAN_ONLY")
    broken = [at for at in runnable if not results[at].success and is_row_by_row(runnable[at])]
    results |= _evaluate(frame, {at: runnable[at] for at in broken[:MAX_EXPLAINED]}, _WITH_EXAMPLES)
    checks |= {at: _read_result(runnable[at], result) for at, result in results.items()}
    return [checks[at] for at in sorted(checks)]


def _build(entry: Any, parameters: dict[str, Any]) -> Expectation:
    if not isinstance(entry, dict) or "type" not in entry:
        raise ValueError('it needs a "type" and "kwargs", as Great Expectations 1 writes them.')
    known = list_registered_expectation_implementations()
    if entry["type"] not in known:
        raise ValueError(f"unknown type {entry['type']!r}. {did_you_mean(entry['type'], known)}")
    configuration = ExpectationConfiguration(entry["type"], entry.get("kwargs", {}))
    configuration.process_suite_parameters(parameters)
    notes = {key: entry[key] for key in ("description", "severity") if entry.get(key)}
    return get_expectation_impl(entry["type"])(**configuration.kwargs | notes)


@cache
def _context() -> AbstractDataContext:
    config = gx_config.DataContextConfig(
        store_backend_defaults=gx_config.InMemoryStoreBackendDefaults(),
        analytics_enabled=False,
        progress_bars=gx_config.ProgressBarsConfig(globally=False),
    )
    return gx.get_context(project_config=config, mode="ephemeral")


def _evaluate(
    frame: DataFrame, expectations: dict[int, Expectation], row_format: str | dict[str, Any]
) -> dict[int, ExpectationValidationResult]:
    if not expectations:
        return {}
    configurations = []
    for at, expectation in expectations.items():
        result_format = row_format if is_row_by_row(expectation) else "BASIC"
        changes = {"result_format": result_format, "meta": {"at": at}}
        if "`" in (name := getattr(expectation, "column", "")):  # which GX does not escape
            changes["column"] = name.replace("`", "'")
            frame = frame.withColumnRenamed(name, name.replace("`", "'"))
        configurations.append(expectation.copy(update=changes).configuration)
    # Handed the session, GX neither looks for one nor restarts it.
    engine = SparkDFExecutionEngine(spark=frame.sparkSession, persist=False)
    validator = Validator(engine, data_context=_context(), batches=[Batch(data=frame)])  # type: ignore[arg-type]
    try:
        results = validator.graph_validate(configurations, {"catch_exceptions": False})
    except (GreatExpectationsError, TypeError, ValueError) as error:
        raise _blame(error) from error
    return {result.expectation_config.meta["at"]: result for result in results}  # type: ignore[union-attr]


def _blame(error: Exception) -> BaseException:
    """The engine's own error, or else a message about the suite."""
    cause: BaseException = error
    place = ""
    if isinstance(error, MetricResolutionError):
        cause = error.__cause__ or error
        named = {metric.metric_domain_kwargs.get("column") for metric in error.failed_metrics}
        place = f" to column {named.pop()!r}" if len(named) == 1 and None not in named else ""
    if not isinstance(cause, _MISFITS):
        return cause
    reason = str(cause).strip().partition("\n")[0]
    return SpecError(f"validate.suite: an expectation cannot be applied{place}: {reason}")


def _read_result(expectation: Expectation, result: ExpectationValidationResult) -> Check:
    found, passed = result.result, bool(result.success)
    if (count := found.get("unexpected_count")) is not None:
        broken = broken_by(count, found["element_count"], found.get("unexpected_rows") or [])
        return _outcome(expectation, passed=passed, **broken)
    if mismatched := found.get("details", {}).get("mismatched"):
        return _outcome(expectation, passed=passed, detail=f"Mismatched: {_show(mismatched)}.")
    detail = f"Found {_show(found['observed_value'])}." if "observed_value" in found else ""
    return _outcome(expectation, passed=passed, detail=detail)


def _outcome(expectation: Expectation, **found: Any) -> Check:
    return Check(
        name=(expectation.description or _describe(expectation)).rstrip("."),
        column=", ".join(columns_of(expectation)) or None,
        advice=(expectation.meta or {}).get("advice", ""),
        warning=expectation.severity != "critical",
        **found,
    )


def _describe(expectation: Expectation) -> str:
    """Such as: Expect values to be between (min value 1, max value 5)."""
    words = expectation.expectation_type.replace("expect_column_", "expect_").replace("_", " ")
    settings = [
        f"{key.replace('_', ' ').strip()} {_show(value)}"
        for key, value in expectation.configuration.kwargs.items()
        if key not in _NOT_SHOWN
    ]
    return words.capitalize() + (f" ({', '.join(settings)})" if settings else "")


def _show(value: Any, length: int = 120) -> str:
    if isinstance(value, float):
        return f"{value:,.10g}"
    text = f"{value:,}" if type(value) is int else str(value)
    return text if len(text) <= length else text[: length - 1] + "…"
