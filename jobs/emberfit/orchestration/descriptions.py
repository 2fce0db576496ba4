"""What Airflow's UI says of a DAG: a line in the list, and a page of Markdown."""

import re
from collections.abc import Iterable

from emberfit.spec.kernels import DensitySpec, SmoothSpec
from emberfit.spec.monitor import MonitorSpec
from emberfit.spec.pipeline import Spec
from emberfit.spec.regression import RegressionSpec
from emberfit.spec.scoring import ScoringSpec
from emberfit.stages.order import STAGES

_MAX_LINE = 2000
"""Airflow's limit."""


def summary(spec: Spec) -> str:
    return (spec.description.partition("\n")[0] or _purpose(spec).replace("`", ""))[:_MAX_LINE]


def documentation(spec: Spec) -> str:
    facts = {
        "Reads": _codes(spec.data.locations.values()),
        "Runs": _when(spec),
        "Updates": _codes(map(str, spec.schedule.emits)),
        "Result": "Each run's **Report** tab, which also says why a run failed.",
    }
    if isinstance(spec, RegressionSpec) and spec.registry.enabled:
        facts["Model"] = "The **Model** tab lists its versions, with Promote and Undo."
    if isinstance(spec, ScoringSpec) and spec.out:
        facts["Writes"] = _codes([spec.out])
    if isinstance(spec, MonitorSpec):
        facts["On an alert, updates"] = _codes(map(str, spec.on_alert))
    tasks = (f"| `{stage}` | {about} |" for stage, about in STAGES[spec.kind].items())
    paragraphs = [
        spec.description,
        _purpose(spec),
        "\n".join(f"- **{label}:** {fact}" for label, fact in facts.items() if fact),
        "\n".join(["| Task | What it does |", "| --- | --- |", *tasks]),
        "The trigger form changes one run. To change them all, edit the spec in "
        "`include/pipelines/`.",
    ]
    return "\n\n".join(filter(None, paragraphs))


def _purpose(spec: Spec) -> str:
    match spec:
        case RegressionSpec():
            target = "each unit's remaining life" if spec.data.life else _codes([spec.target])
            return f"Trains a model of {target}, and tests it against a baseline."
        case ScoringSpec():
            version = f"version {spec.version}" if spec.version else "the champion"
            return f"Predicts new rows with {version} of {_codes([spec.model])}."
        case MonitorSpec():
            return f"Judges the logged predictions of {_codes([spec.model])} against true values."
        case DensitySpec():
            return f"Estimates the density of {_codes(spec.columns)}."
        case SmoothSpec():
            return f"Estimates the mean of {_codes(spec.y)} along {_codes([spec.x])}."
    return f"A {spec.kind} pipeline."


def _when(spec: Spec) -> str:
    schedule = spec.schedule
    occasions = [
        schedule.cron and f"at {_codes([schedule.cron])} ({schedule.timezone})",
        schedule.assets and f"on an update of {_codes(map(str, schedule.assets))}",
        isinstance(spec, ScoringSpec) and "when the model has a new champion",
        "when you trigger it",
    ]
    return "; ".join(occasion for occasion in occasions if isinstance(occasion, str))


def _codes(texts: Iterable[str]) -> str:
    """Users' text as code, in which Markdown means nothing."""
    return ", ".join("`{}`".format(re.sub(r"[`\r\n]", " ", text)) for text in texts)
