"""Great Expectations on ingested rows: on Spark, or on pandas with the same outcomes."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import great_expectations as gx
import pandas as pd
import pyarrow as pa
from great_expectations.core import ExpectationValidationResult as Result
from great_expectations.core.batch import Batch
from great_expectations.data_context import AbstractDataContext
from great_expectations.data_context.types import base as gx_config
from great_expectations.exceptions import GreatExpectationsError, MetricResolutionError
from great_expectations.execution_engine import SparkDFExecutionEngine
from great_expectations.expectations import expectation as kinds
from great_expectations.expectations import registry
from great_expectations.expectations.expectation import Expectation
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
from great_expectations.validator.validator import Validator
from pyspark import errors as spark_errors
from pyspark.sql.pandas.types import from_arrow_type
from upath import UPath

from emberfit.dataset.frames import read_frame
from emberfit.dataset.partitions import list_partitions
from emberfit.errors import SpecError, did_you_mean
from emberfit.execution.executor import Executor
from emberfit.execution.local import LocalExecutor
from emberfit.storage.files import as_path
from emberfit.validation.checks import Check
from emberfit.validation.local import Engine, Table
from emberfit.validation.spark import COLUMN_KEYS, SparkTable

EXAMPLE_ROWS = 5
MAX_EXPLAINED = 20
"""How many failed expectations get a count and example rows."""

_ROW_BY_ROW = (
    kinds.ColumnMapExpectation,
    kinds.ColumnPairMapExpectation,
    kinds.MulticolumnMapExpectation,
)
_ON_NAMES = ("expect_table_column", "expect_column_to_exist")
_WITH_EXAMPLES = {
    "result_format": "BASIC",
    "include_unexpected_rows": True,
    "partial_unexpected_count": EXAMPLE_ROWS,
}
_SET_DIFFERENCES = {"Unexpected": "partial_unexpected_list", "Missing": "partial_missing_list"}
_NOT_SHOWN = {*COLUMN_KEYS, "batch_id", "result_format", "catch_exceptions"}
_MISFITS = (
    spark_errors.AnalysisException,
    spark_errors.DateTimeException,
    spark_errors.IllegalArgumentException,
    pa.ArrowNotImplementedError,
    GreatExpectationsError,
    TypeError,
    ValueError,
)
"""What is raised for an expectation that does not suit its column, unlike for a failing engine."""


def read_suite(location: str) -> list[Expectation]:
    """Built one by one, since GX's own loader drops an expectation that it cannot read."""
    try:
        suite = json.loads(as_path(location).read_bytes())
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


def row_count(check: Check, fewest: int) -> Expectation:
    return gx.expectations.ExpectTableRowCountToBeBetween(
        min_value=fewest, description=check.name, meta={"advice": check.advice}
    )


def is_row_by_row(expectation: Expectation) -> bool:
    return isinstance(expectation, _ROW_BY_ROW)


def columns_of(expectation: Expectation) -> list[str]:
    named = [getattr(expectation, key, None) for key in COLUMN_KEYS]
    listed = getattr(expectation, "column_list", []) if is_row_by_row(expectation) else []
    return [name for name in (*named, *listed) if name]


def check(executor: Executor, folder: UPath, expectations: Sequence[Expectation]) -> list[Check]:
    """One outcome per expectation, in their order. An engine's error is raised as it is."""
    table: Table | SparkTable
    if isinstance(executor, LocalExecutor) and not any(map(_has_sql, expectations)):
        table = Table(list_partitions(folder))
    else:
        frame = read_frame(executor.on_spark(), folder)
        table = SparkTable(frame.drop(*(name for name in frame.columns if name.startswith("__"))))
    return check_table(table, expectations)


def check_table(table: Table | SparkTable, expectations: Sequence[Expectation]) -> list[Check]:
    """Examples cost a scan or two, so only failures get them, in a second pass."""
    present = {name.casefold() for name in table.columns}
    checks, runnable = {}, {}
    for at, expectation in enumerate(expectations):
        if absent := [name for name in columns_of(expectation) if name.casefold() not in present]:
            detail = f"There is no column {absent[0]!r}. {did_you_mean(absent[0], table.columns)}"
            checks[at] = _outcome(expectation, passed=False, detail=detail)
        else:
            runnable[at] = expectation
    results = _evaluate(table, runnable, "BOOLEAN_ONLY")
    broken = [at for at in runnable if not results[at].success and is_row_by_row(runnable[at])]
    results |= _evaluate(table, {at: runnable[at] for at in broken[:MAX_EXPLAINED]}, _WITH_EXAMPLES)
    checks |= {at: _read_result(runnable[at], result) for at, result in results.items()}
    return [checks[at] for at in sorted(checks)]


def _has_sql(expectation: Expectation) -> bool:
    in_condition = hasattr(getattr(expectation, "row_condition", None), "pass_through_filter")
    return in_condition or hasattr(expectation, "unexpected_rows_query")


def _build(entry: Any, parameters: dict[str, Any]) -> Expectation:
    if not isinstance(entry, dict) or "type" not in entry:
        raise ValueError('it needs a "type" and "kwargs", as Great Expectations 1 writes them.')
    known = registry.list_registered_expectation_implementations()
    if entry["type"] not in known:
        raise ValueError(f"unknown type {entry['type']!r}. {did_you_mean(entry['type'], known)}")
    configuration = ExpectationConfiguration(entry["type"], entry.get("kwargs", {}))
    configuration.process_suite_parameters(parameters)
    notes = {key: entry[key] for key in ("description", "severity") if entry.get(key)}
    return registry.get_expectation_impl(entry["type"])(**configuration.kwargs | notes)


@cache
def _context() -> AbstractDataContext:
    config = gx_config.DataContextConfig(
        store_backend_defaults=gx_config.InMemoryStoreBackendDefaults(),
        analytics_enabled=False,
        progress_bars=gx_config.ProgressBarsConfig(globally=False),
    )
    return gx.get_context(project_config=config, mode="ephemeral")


def _evaluate(
    table: Table | SparkTable, expectations: dict[int, Expectation], row_format: Any
) -> dict[int, Result]:
    asked = {
        at: own.copy(update={"result_format": row_format if is_row_by_row(own) else "BASIC"})
        for at, own in expectations.items()
    }
    try:
        if isinstance(table, Table):
            return {at: _on_pandas(table, expectation) for at, expectation in asked.items()}
        return _on_spark(table, asked) if asked else {}
    except (GreatExpectationsError, TypeError, ValueError, pa.ArrowNotImplementedError) as error:
        raise _blame(error, table) from error


def _on_spark(table: SparkTable, expectations: dict[int, Expectation]) -> dict[int, Result]:
    """Together, since GX bundles them into one aggregate. The columns' names need no Spark."""
    marked = [own.copy(update={"meta": {"at": at}}) for at, own in expectations.items()]
    on_names = [own for own in marked if own.expectation_type.startswith(_ON_NAMES)]
    results = _validate(Engine(), pd.DataFrame(columns=table.columns), on_names)
    # Handed the session, GX neither looks for one nor restarts it.
    engine = SparkDFExecutionEngine(spark=table.frame.sparkSession, persist=False)
    on_rows = [own for own in marked if not own.expectation_type.startswith(_ON_NAMES)]
    for result in _validate(engine, table.frame, list(map(table.adapted, on_rows))):
        if rows := result.result.get("unexpected_rows"):
            result.result["unexpected_rows"] = list(map(table.row, rows))
        results.append(result)
    return {result.expectation_config.meta["at"]: result for result in results}


def _on_pandas(table: Table, expectation: Any) -> Result:
    """Alone, and on the columns that it names, which bounds the memory."""
    kwargs = expectation.configuration.kwargs
    if key := {"type_", "type_list"} & kwargs.keys():  # in Spark's names, which need no JVM
        own = from_arrow_type(table.type(expectation.column), prefer_timestamp_ntz=True)
        found = expectation._validate_spark(own, kwargs[key.pop()])
        return Result(success=True) if found["success"] else Result(**found)
    frame, adapted = table.prepare(expectation, columns_of(expectation))
    (result,) = _validate(Engine(), frame, [adapted])
    if (rows := result.result.get("unexpected_rows")) is not None:
        result.result["unexpected_rows"] = list(table.rows(rows.index.to_numpy()))
    return result


def _validate(engine: Any, frame: Any, expectations: list[Expectation]) -> list[Any]:
    validator = Validator(engine, data_context=_context(), batches=[Batch(data=frame)])
    configurations = [expectation.configuration for expectation in expectations]
    return validator.graph_validate(configurations, {"catch_exceptions": False})


def _blame(error: Exception, table: Table | SparkTable) -> BaseException:
    """The engine's own error, or else a message about the suite."""
    cause: BaseException = error
    place = ""
    if isinstance(error, MetricResolutionError):
        cause = error.__cause__ or error
        named = {metric.metric_domain_kwargs.get("column") for metric in error.failed_metrics}
        if len(named) == 1 and (name := named.pop()):
            place = (
                f" to column {table.original(name) if isinstance(table, SparkTable) else name!r}"
            )
    if not isinstance(cause, _MISFITS):
        return cause
    reason = str(cause).strip().partition("\n")[0]
    return SpecError(f"validate.suite: an expectation cannot be applied{place}: {reason}")


def _read_result(expectation: Expectation, result: Result) -> Check:
    found, passed = result.result, bool(result.success)
    if (count := found.get("unexpected_count")) is not None and "element_count" in found:
        rows = found.get("unexpected_rows") or []
        shown = [{name: row[name] for name in row if not name.startswith("__")} for row in rows]
        detail = f"Broken by {count:,} of {found['element_count']:,} rows."
        return _outcome(expectation, passed=passed, detail=detail, count=count, examples=shown)
    if sets := [(word, found[key]) for word, key in _SET_DIFFERENCES.items() if key in found]:
        listed = [f"{word}: {_show(own)}." for word, own in sets if own]
        return _outcome(expectation, passed=passed, detail=" ".join(listed))
    if mismatched := found.get("details", {}).get("mismatched"):
        detail = "" if passed else _mismatches(expectation, mismatched)
        return _outcome(expectation, passed=passed, detail=detail)
    detail = f"Found {_show(found['observed_value'])}." if "observed_value" in found else ""
    return _outcome(expectation, passed=passed, detail=detail)


def _mismatches(expectation: Expectation, found: Any) -> str:
    """Of a table's columns: by position against a list, or by name against a set."""
    if isinstance(found, list):
        actual, expected = (found[0][key] or "absent" for key in ("Found", "Expected"))
        place = found[0]["Expected Column Position"] + 1
        return f"Column {place} is {actual}, and should be {expected}."
    faults = (
        ("missing", "unexpected") if getattr(expectation, "exact_match", True) else ("missing",)
    )
    return " ".join(f"{own.capitalize()}: {_show(found[own])}." for own in faults if own in found)


def _outcome(expectation: Expectation, **found: Any) -> Check:
    return Check(
        name=(expectation.description or _describe(expectation)).rstrip("."),
        column=", ".join(columns_of(expectation)) or None,
        advice=(expectation.meta or {}).get("advice", ""),
        warning=expectation.severity != "critical",
        **found,
    )


def _describe(expectation: Expectation) -> str:
    """Such as: Expect values to be between (min value 1; max value 5)."""
    words = expectation.expectation_type.replace("expect_column_", "expect_").replace("_", " ")
    settings = [
        f"{key.replace('_', ' ').strip()} {_show(value)}"
        for key, value in expectation.configuration.kwargs.items()
        if key not in _NOT_SHOWN
    ]
    return words.capitalize() + (f" ({'; '.join(settings)})" if settings else "")


def _show(value: Any, length: int = 120) -> str:
    text = _in_words(value)
    return text if len(text) <= length else text[: length - 1] + "…"


def _in_words(value: Any, is_nested: bool = False) -> str:
    if isinstance(value, dict):
        named = (f"{str(key).replace('_', ' ')} {_in_words(own)}" for key, own in value.items())
        return " with ".join(named)
    if isinstance(value, list | tuple | set):
        listed = ", ".join(_in_words(own, is_nested=True) for own in value)
        return f"({listed})" if is_nested else listed
    if isinstance(value, float):
        return f"{value:,.10g}"
    return f"{value:,}" if type(value) is int else str(value)
