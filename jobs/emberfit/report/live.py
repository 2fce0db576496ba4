"""A monitor's result in words, for the command, the report and the model's page."""

from emberfit.monitoring.findings import Figures, Finding
from emberfit.monitoring.timeline import FEWEST_ROWS
from emberfit.report.formats import UNDEFINED, number, percent
from emberfit.results.monitor import MonitorResult

FATES = {
    "matched": "matched with a prediction",
    "unmatched": "with no logged prediction",
    "learned": "that the model had learned from",
    "invalid": "that cannot be read",
    "no_key": "with an empty key",
    "no_value": "with no true value, weight or exposure",
    "no_time": "with no time",
    "copies": "that repeat another",
    "conflicting": "whose key has several true values",
    "ambiguous": "whose key had several predictions in one run",
}
"""What may become of a row of true values."""


def bias(value: float | None, relative: bool) -> str:
    if value is None:
        return UNDEFINED
    return f"{value:+.1%}" if relative else "+" * (value > 0) + number(value, 3)


def alert(result: MonitorResult, model: str) -> str | None:
    return " ".join([verdict(result, model), *found]) if (found := faults(result)) else None


def verdict(result: MonitorResult, model: str) -> str:
    subject = f"Version {result.model_version} of {model}"
    if any(found.fault for found in result.live):
        return f"{subject} is worse than training promised."
    if not is_judged(result):
        return f"{subject} has too few new predictions with true values to be judged yet."
    return f"{subject} is within its limits in the latest {result.period}."


def is_judged(result: MonitorResult) -> bool:
    return any(found.overall and found.overall.rows >= FEWEST_ROWS for found in result.live)


def faults(result: MonitorResult) -> list[str]:
    return [_fault(found, result.period) for found in result.live if found.fault]


def headline(result: MonitorResult, model: str) -> list[str]:
    lines = [] if faults(result) else [verdict(result, model)]  # `check` gives an alert
    for found in result.live:
        sides = {f"Live, version {own.version}": own for own in found.versions}
        named = f", {found.output}" * (found.output != "prediction")
        for side, figures in (sides | {"Held out in training": found.promised}).items():
            lines.append(f"{side}{named}, {figures.rows:,} rows: {_figures(figures, found)}")
        judged = [own for own in found.periods if own.version == result.model_version]
        if past := sum(bool(own.past) for own in judged):
            lines.append(f"Past a limit in {past:,} of {len(judged):,} {result.period}(s).")
        if found.pending or found.censored:
            lines.append(
                f"Not judged: {found.pending:,} rows whose horizon has not passed, and "
                f"{found.censored:,} that a service or the last reading cut short."
            )
    counts = result.matching.model_dump()
    fates = [f"{counts[name]:,} {words}" for name, words in FATES.items() if counts[name]]
    return [*lines, f"Rows: {'; '.join(fates) or 'none'}.", *result.notes]


def _figures(own: Figures, found: Finding) -> str:
    covered = "" if own.coverage is None else f", coverage {percent(own.coverage)}"
    return f"{found.title} {number(own.error)}, bias {bias(own.bias, found.relative)}{covered}"


def _fault(found: Finding, period: str) -> str:
    fault, parts = found.fault, []
    assert fault
    if "error" in fault.past:
        errors = f"{number(fault.error)}, against {number(found.promised.error)} in training"
        parts.append(f"{found.title} is {errors}")
    if "bias" in fault.past:
        side = "high" if (fault.bias or 0) > 0 else "low"
        means = f"{number(fault.predicted)} on average, against a true {number(fault.actual)}"
        parts.append(f"predictions are too {side}: {means}")
    when = f"In the {period} of" if fault.periods == 1 else f"In the {fault.periods} {period}s from"
    named = f"for {found.output}, " * (found.output != "prediction")
    return f"{when} {fault.first} ({fault.rows:,} rows), {named}{', and '.join(parts)}."
