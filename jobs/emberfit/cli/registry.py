"""`emberfit runs`, `compare`, `promote` and `undo`."""

from __future__ import annotations

from collections.abc import Sequence
from textwrap import fill
from typing import TYPE_CHECKING, Any

import click

from emberfit.cli.common import Printout, common_options
from emberfit.workspace import Workspace

if TYPE_CHECKING:
    from emberfit.registry.models import ModelRegistry, Version

registry_option = click.option(
    "--registry", "uri", metavar="URI", help="MLflow server or database. [MLFLOW_TRACKING_URI]"
)


@click.command()
@click.argument("name", required=False)
@registry_option
@common_options
def runs(workspace: Workspace, name: str | None, uri: str | None) -> Printout:
    """List the training runs of NAME, or of every model."""
    registry = _open(workspace, uri)
    found = [
        run
        for each in ([name] if name else registry.names())
        for run in _describe(registry, each, registry.versions(each))
    ]
    rows = [
        (
            run["name"],
            f"{run['version']}{' champion' * run['champion']}",
            f"{run['created']:%Y-%m-%d %H:%M}",
            f"{_text(run['params'].get('family'))}{' (simulated data)' * run['simulated']}",
            run["metrics"].get("test.rmse"),
            run["decision"],
        )
        for run in found
    ]
    headers = ("Name", "Version", "Trained (UTC)", "Family", "Test RMSE", "Decision at the time")
    return Printout({"runs": found}, _table(headers, rows) if rows else ["No runs are registered."])


@click.command()
@click.argument("name")
@click.argument("versions", nargs=-1, type=int, required=True)
@registry_option
@common_options
def compare(
    workspace: Workspace, name: str, versions: tuple[int, ...], uri: str | None
) -> Printout:
    """Show versions' metrics and differing settings. A single one stands beside the champion."""
    registry = _open(workspace, uri)
    chosen = [registry.version(name, number) for number in versions]
    if len(chosen) == 1:
        chosen.insert(0, registry.require_champion(name))
    found = _describe(registry, name, chosen)
    rows = _side_by_side(found, "metrics")
    rows += [row for row in _side_by_side(found, "params") if len(set(row[1:])) > 1]
    headers = ["", *(f"Version {run['version']}{' (champion)' * run['champion']}" for run in found)]
    note = "Each version's metrics are from its own run's rows."
    return Printout({"runs": found}, [*_table(headers, rows), note])


@click.command()
@click.argument("name")
@click.argument("version", type=int)
@registry_option
@common_options
def promote(workspace: Workspace, name: str, version: int, uri: str | None) -> Printout:
    """Make VERSION the champion of NAME, whatever its metrics."""
    registry = _open(workspace, uri)
    champion, former = registry.version(name, version), registry.champion(name)
    registry.promote(champion, "It was promoted with `emberfit promote`.", former)
    return _changed(workspace, name, former, champion)


@click.command()
@click.argument("name")
@registry_option
@common_options
def undo(workspace: Workspace, name: str, uri: str | None) -> Printout:
    """Take back the latest promotion of NAME. May be repeated."""
    registry = _open(workspace, uri)
    present = registry.champion(name)
    restored = registry.undo(name, "It was restored with `emberfit undo`.", present)
    return _changed(workspace, name, present, restored)


def _open(workspace: Workspace, uri: str | None) -> ModelRegistry:
    from emberfit.registry.models import ModelRegistry

    return ModelRegistry(workspace, uri)


def _changed(workspace: Workspace, name: str, old: Version | None, new: Version | None) -> Printout:
    from emberfit.devstack.stack import announce_champion

    if new and new != old:
        announce_champion(workspace, name)
    line = f"Version {new.number} is the champion of {name}" if new else f"{name} has no champion"
    line += f"; it was version {old.number}." if old and old != new else "."
    data = {"name": name, "champion": new and new.number, "previous": old and old.number}
    return Printout(data, [line])


def _describe(registry: ModelRegistry, name: str, versions: list[Version]) -> list[dict[str, Any]]:
    champion = registry.champion(name)
    return [
        {
            "name": name,
            "version": version.number,
            "champion": version == champion,
            "created": version.created,
            "target": version.target,
            "simulated": version.simulated,
            "run_dir": version.run_dir,
            "decision": record.decision,
            "metrics": record.metrics,
            "params": record.params,
        }
        for version, record in zip(versions, map(registry.read_record, versions), strict=True)
    ]


def _side_by_side(found: list[dict[str, Any]], part: str) -> list[tuple[Any, ...]]:
    keys = sorted({key for run in found for key in run[part]})
    return [(key, *(run[part].get(key) for run in found)) for key in keys]


def _table(headers: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[str]:
    from tabulate import tabulate

    # Wrapped here: tabulate's own wrapping parses 1,234.5 as a float even when told not to.
    cells = [[fill(_text(value), 50) for value in row] for row in rows]
    return tabulate(cells, headers, disable_numparse=True).splitlines()


def _text(value: Any) -> str:
    return f"{value:,.6g}" if isinstance(value, float) else "–" if value is None else str(value)
