"""`emberfit fit`: the regression pipeline with no spec."""

import re
from pathlib import PurePath
from typing import Any

import click

from emberfit.cli.common import Outcome, announce_if_promoted, common_options, overrides_option
from emberfit.workspace import Workspace


@click.command()
@click.argument("file")
@click.option("--target", required=True, metavar="COL", help="The column to predict.")
@click.option("--name", help="The pipeline's name. [from the file's]")
@click.option("--unit", metavar="COL", help="What rows belong to; a unit stays on one side.")
@click.option("--time", metavar="COL", help="What orders the rows.")
@click.option("--drop", multiple=True, metavar="COL", help="A column to leave out. Repeatable.")
@click.option("--keep", multiple=True, metavar="COL", help="Use a suspect column. Repeatable.")
@click.option("--seed", default=0, help="For the split and the models. [0]")
@overrides_option
@common_options
def fit(workspace: Workspace, file: str, assignments: tuple[str, ...], **options: Any) -> Outcome:
    """Fit a regression to a file, and save the spec that was used."""
    import yaml

    from emberfit.spec.load import parse_overrides, parse_spec
    from emberfit.spec.trigger import Trigger
    from emberfit.stages.runner import run_pipeline

    spec = parse_spec(_settings(file, **options), "emberfit fit", parse_overrides(assignments))
    run = run_pipeline(workspace, spec, Trigger(one_off=True))
    announce_if_promoted(run)
    saved, outcome = run.folder / "spec.yaml", Outcome.of(run)
    settings = spec.model_dump(mode="json", exclude_none=True)
    saved.write_bytes(
        yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, encoding="utf-8")
    )
    return Outcome(outcome.data | {"spec": str(saved)}, [*outcome.lines, f"Spec: {saved}"])


def _settings(
    file: str,
    target: str,
    name: str | None,
    unit: str | None,
    time: str | None,
    drop: tuple[str, ...],
    keep: tuple[str, ...],
    seed: int,
) -> dict[str, Any]:
    stem = PurePath(file).name.partition(".")[0]
    return {
        "name": name or "_".join(re.findall(r"[A-Za-z0-9-]+", stem)).strip("-_")[:100] or "model",
        "seed": seed,
        "data": {"train": file, "target": target, "unit": unit, "time": time},
        "features": {"drop": drop, "keep": keep, "fleet": {} if unit and time else None},
    }


COMMANDS = [fit]
