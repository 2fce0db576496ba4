"""For `register`: how a run's model compares with the champion."""

from datetime import datetime
from math import isclose
from typing import Any

import pandas as pd
from upath import UPath

from emberfit.dataset.columns import Profile
from emberfit.errors import UserError
from emberfit.execution.shuffle import shuffle
from emberfit.features.fitting import Fitter
from emberfit.features.target import Target
from emberfit.ingest.cells.spelling import spelling_key
from emberfit.models.cross_validation import CrossValidation
from emberfit.models.objectives import OBJECTIVES
from emberfit.models.pipeline import OUTPUTS, Pipeline
from emberfit.models.recipe import Recipe
from emberfit.registry.gate import Age, Comparison
from emberfit.results.regression import RefitResult, SplitResult
from emberfit.runs.manifest import MANIFEST
from emberfit.runs.run import Run
from emberfit.scoring.comparison import PairedErrors
from emberfit.spec.regression import RegressionSpec
from emberfit.stages import features
from emberfit.storage.files import as_path
from emberfit.validation.checks import alike

_KEYS_PER_TASK = 1_000_000
_SETTINGS = {"seed", "split", "features", "rank", "train"}
_MATTERS = 0.05
"""The share of a model's importance past which it relies on a column."""


def compare(run: Run, champions_folder: str, scratch: UPath) -> Comparison:
    if not champions_folder:
        return Comparison(obstacle="The champion was registered by hand, not by emberfit.")
    if not (as_path(champions_folder) / "refit" / MANIFEST).exists():
        return Comparison(obstacle=f"The champion's run, {champions_folder}, is gone.")
    other = Run.open(run.workspace, champions_folder)
    champion = Pipeline.load(other.folder / "refit" / "model")
    challenger = Pipeline.load(run.folder / "select" / "model")
    if obstacle := _obstacle(run, champion) or _other_kind_of_target(run, other, champion):
        return Comparison(obstacle=obstacle)
    try:
        differs = _settings(run, challenger) != _settings(other, champion)
        recipe = _fit_recipe(run, other, champion, scratch) if differs else None
    except UserError as error:
        return Comparison(obstacle=f"The champion's settings do not fit these rows. {error}")

    split, buckets = run.read(SplitResult), 1 + run.ingest.rows.kept // _KEYS_PER_TASK
    learned = run.read(RefitResult).segments
    paired = PairedErrors(split.plan, split.target, learned, challenger, champion, recipe)
    sources = [(partition, True) for partition in run.partitions("split", "rows")]
    sources += [(partition, False) for partition in other.partitions("refit", "seen")]
    found = shuffle(run.executor, sources, paired.read, paired.add_up, buckets, scratch)
    new_rows, sums = zip(*found, strict=True)
    test = pd.concat(own for own in sums if len(own))
    age = _age(run, other, sum(new_rows))
    return Comparison(age, paired.recipe_errors(test), paired.champion_errors(test))


def _obstacle(run: Run, champion: Pipeline) -> str | None:
    now, data = run.ingest.profiles, run.spec.data
    for name, kind in (champion.inputs | champion.key_columns).items():
        if name not in now or not alike(now[name].type, kind):
            return f"The champion needs the column {name!r}, which is now missing or retyped."
        if _is_constant(now[name]) and _reliance(champion, name) >= _MATTERS:
            return f"The champion relies on the column {name!r}, which is now empty or constant."
    if champion.history != 0 and (champion.unit, champion.time) != (data.unit, data.time):
        return f"The champion needs each {champion.unit}'s history, which this run does not keep."
    return None


def _other_kind_of_target(run: Run, other: Run, champion: Pipeline) -> str | None:
    """What a prediction means must not change under those who use it."""
    target, objective = run.read(SplitResult).target, OBJECTIVES[champion.loss]
    life = run.spec.data.life
    if lost := [
        own for own in champion.outputs if own not in (*OUTPUTS, *(life.risks if life else ()))
    ]:
        return f"The champion gives the column {lost[0]}, which this model does not."
    span = run.ingest.profiles[target.column].range or (0, 1)  # text has none
    if target.classes and span != (0, 1) and not objective.is_probability:
        return f"The champion predicts {target.column!r} itself, and not the chance of a class."
    if not objective.accepts(*(0, 1) if target.classes else span):
        return f"The champion's {champion.loss} loss needs a target with {objective.labels}."
    if target.classes and objective.is_probability:
        ours, theirs = target.classes[1], other.read(SplitResult).target.classes[1]
        if spelling_key(ours) != spelling_key(theirs):
            return f"The champion predicts the chance of {theirs!r}, and not of {ours!r}."
    return None


def _is_constant(profile: Profile) -> bool:
    return (profile.distinct or 0) < 2 if profile.type == "text" else profile.min == profile.max


def _reliance(model: Pipeline, column: str) -> float:
    shares = model.blend.importance()
    return sum(shares[name] for name in model.features.encoder.sources(shares).get(column, []))


def _settings(run: Run, model: Pipeline) -> tuple[object, ...]:
    own = set(model.inputs), model.unit, model.time, model.loss, run.spec.data.weight
    return run.spec.model_dump(include=_SETTINGS), *own


def _fit_recipe(run: Run, other: Run, champion: Pipeline, scratch: UPath) -> Pipeline:
    """On the rows that the challenger's tested model learned from."""
    theirs, data = other.spec_as(RegressionSpec), features.dataset(run)
    settings = {key: getattr(theirs, key) for key in _SETTINGS}
    spec = run.spec_as(RegressionSpec).model_copy(update=settings)
    now, plan = run.ingest.profiles, data.plan.training_on(data.plan.final().train)
    inputs = {name: now[name] for name in champion.features.encoder.columns}
    target = _as_the_champion_saw(data.target, theirs, champion)
    fitted = Fitter(
        run.executor, spec, data.partitions, plan, inputs, target, run.ingest.log_columns
    ).fit()
    recipe = Recipe.parse(other.read(RefitResult).model)
    cv = CrossValidation.whole(run.executor, spec, fitted, scratch)
    return recipe.fit(cv, champion.intervals, champion.key_columns, run.read(SplitResult).time)


def _as_the_champion_saw(target: Target, theirs: RegressionSpec, champion: Pipeline) -> Target:
    """With its loss, and without a weight or an exposure that it did not have."""
    roles = {"weight": target.weight, "exposure": target.exposure}
    own = {
        role: name if name == getattr(theirs.data, role) else None for role, name in roles.items()
    }
    # The rows were laid out for survival or not, so that much is as the challenger has it.
    loss = target.loss if "survival" in (target.loss, champion.loss) else champion.loss
    return target.model_copy(update=own | {"loss": loss})


def _age(run: Run, other: Run, new_rows: int) -> Age:
    """Of this run's data, beside the champion's."""
    if other.manifest.format == 1:  # whose models never learned from their test rows
        return "newer"
    ours, theirs = run.read(RefitResult), other.read(RefitResult)
    ends = [_calendar_time(each) for each in (run, other)]
    if None not in ends and type(ends[0]) is type(ends[1]) and ends[0] != ends[1]:
        return "newer" if ends[0] > ends[1] else "older"
    # Rows may be new although their inputs are not: where those repeat, or labels were corrected.
    relabelled = ours.rows == theirs.rows and not isclose(ours.label_mean, theirs.label_mean)
    return "newer" if new_rows or relabelled or ours.rows > theirs.rows else "same"


def _calendar_time(run: Run) -> Any:
    """The latest that it learned from. None where time is a unit's age, such as a cycle number."""
    latest = run.read(RefitResult).trained_through
    if isinstance(latest, str):
        return datetime.fromisoformat(latest).replace(tzinfo=None)
    return float(latest) if run.read(SplitResult).plan.by == "time" else None
