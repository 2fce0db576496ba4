"""register: log the run to MLflow, and decide whether its model becomes the champion."""

import math
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from upath import UPath

from emberfit.models.objectives import OBJECTIVES
from emberfit.models.pipeline import Pipeline
from emberfit.registry.gate import Comparison, Errors, Rule, VersionTags, judge, may_succeed
from emberfit.registry.models import ChampionChangedError, ModelRegistry, Version
from emberfit.results.regression import (
    EvaluateResult,
    Promotion,
    RefitResult,
    RegisterResult,
    SplitResult,
)
from emberfit.runs.manifest import MANIFEST
from emberfit.runs.run import Run
from emberfit.scoring.model import Model
from emberfit.scoring.pyfunc import save_model
from emberfit.scoring.signature import Signature
from emberfit.spec.regression import RegressionSpec
from emberfit.stages.challenge import compare

_MAX_KEY = 250
"""MLflow's limit on the length of a parameter's name."""


def run(run: Run, out: UPath) -> RegisterResult:
    spec = run.spec_as(RegressionSpec)
    if not spec.registry.enabled:
        return RegisterResult()
    registry = ModelRegistry(run.workspace, spec.registry.uri)
    version = _register(run, registry)
    # Judging may take a fit, which is too long to hold a lock. If overtaken, it is done again.
    while True:
        with suppress(ChampionChangedError):
            return _decide(run, registry, version, out)


def _decide(run: Run, registry: ModelRegistry, version: Version, out: UPath) -> RegisterResult:
    champion = registry.champion(version.name)
    rival = None if champion == version else champion  # it has won before, if this is a retry
    rules = _judge(run, version, rival, out)
    if promoted := champion == version or all(rule.passed for rule in rules):
        reason = " ".join(["Its run promoted it.", *(rule.detail for rule in rules)])
        registry.promote(version, reason, champion)

    reasons = " ".join(rule.detail for rule in rules if not rule.passed)
    # The record is read long afterwards, so it names no champion.
    registry.close(version.record, "Promoted." if promoted else f"Not promoted. {reasons}")
    sentence = _explain(version, reasons, promoted, rival)
    champion = version if promoted else champion
    promotion = Promotion(
        name=version.name,
        version=version.number,
        promoted=promoted,
        champion=champion.number if champion else None,
        reason=sentence,
    )
    headline = [sentence] if promoted else [sentence, _next_step(version, rival)]
    return RegisterResult(registry=promotion, rules=rules, headline=headline)


def _register(run: Run, registry: ModelRegistry) -> Version:
    spec, manifest = run.spec_as(RegressionSpec), run.folder / MANIFEST
    refit, ingest = run.read(RefitResult), run.ingest
    rows = run.partitions("ingest", "train")
    pipeline = Pipeline.load(run.folder / "refit" / "model")
    signature = Signature.learn(run.executor, spec.data, ingest, rows, pipeline)
    facts = {
        "trained_through": refit.trained_through,
        "loss": pipeline.loss,
        "spec": run.manifest.spec,
    }
    params = dict(_flatten(refit.model | facts))
    measured = _flatten(run.read(EvaluateResult).metrics)
    metrics = {name: v for name, v in measured if isinstance(v, int | float) and math.isfinite(v)}
    # A retry is the same record; a run that was cleared and refitted is another.
    key = sha256(manifest.read_bytes() + (run.folder / "refit" / MANIFEST).read_bytes()).hexdigest()
    target = spec.target.casefold() + (f" capped at {spec.cap:g}" if spec.cap else "")
    tags = VersionTags(target, ingest.sources["train"].simulated)
    with TemporaryDirectory() as folder:
        save_model(Model(pipeline, signature), Path(folder))
        record = registry.record(spec.name, run.folder.name, key, params, metrics)
        registry.attach(record, MANIFEST, manifest.read_bytes().decode())
        retried = registry.version_of(spec.name, record)
        return retried or registry.add_version(spec.name, record, str(run.folder), tags, folder)


def _judge(run: Run, version: Version, rival: Version | None, scratch: UPath) -> list[Rule]:
    def comparison() -> Comparison:
        assert rival
        return compare(run, rival.run_dir, scratch)

    settings, trigger = run.spec_as(RegressionSpec).registry, run.manifest.trigger
    metrics, champion = run.read(EvaluateResult).metrics, rival.tags if rival else None
    return judge(version.tags, metrics, _baseline(run), settings, trigger, champion, comparison)


def _baseline(run: Run) -> Errors:
    split, evaluate = run.read(SplitResult), run.read(EvaluateResult)
    objective = OBJECTIVES[split.loss]
    ours, theirs = (evaluate.metrics[own][objective.metric] for own in ("test", "baseline"))
    margin = objective.margin(math.inf if evaluate.noise is None else evaluate.noise)
    held_out = evaluate.metrics["cross_validation"]
    if held_out["gain"] > held_out["margin"]:  # the search's many rows have made it clear
        margin = 0
    return Errors(split.rows["test"], ours, theirs, margin, objective.title)


def _explain(version: Version, reasons: str, promoted: bool, rival: Version | None) -> str:
    subject = f"Version {version.number}"
    if promoted:
        replaced = f", in place of version {rival.number}" if rival else ""
        simulated = " It was trained on simulated data." if version.simulated else ""
        return f"{subject} is the champion of {version.name}{replaced}.{simulated}"
    standing = f"version {rival.number} stays champion" if rival else "there is no champion yet"
    return f"{subject} is not promoted; {standing}. {reasons}"


def _next_step(version: Version, rival: Version | None) -> str:
    if rival and any(may_succeed(version.tags, rival.tags)):
        return "To use such a model, train it under another name."
    return (
        f"To use it all the same, run `emberfit promote {version.name} {version.number}`, "
        "or press Promote on its DAG's Model tab."
    )


def _flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted keys for what is set. Keys that MLflow might refuse stay inside a value."""
    for key, value in values.items():
        if isinstance(value, dict) and all(_is_plain(f"{prefix}{key}.", name) for name in value):
            yield from _flatten(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", value


def _is_plain(prefix: str, name: str) -> bool:
    return name.isascii() and name.isidentifier() and len(prefix + name) <= _MAX_KEY
