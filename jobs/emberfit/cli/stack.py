"""`emberfit init`, `up` and `down`: a project and its local stack."""

from pathlib import Path
from shlex import quote

import click

from emberfit.cli.common import Printout, common_options
from emberfit.workspace import Workspace

_PORT = click.IntRange(1, 65535)


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@common_options
def init(workspace: Workspace, folder: Path) -> Printout:
    """Write dags/, include/ and the compose stack for a new project.

    Files that exist are kept as they are.
    """
    from emberfit.devstack.project import write_project

    written, kept = write_project(folder)
    lines = [f"Wrote {len(written)} files to {folder.resolve()}."]
    if kept:
        lines.append(f"Kept {len(kept)} that were already there.")
    lines += [
        "Next:",
        f"  cd {quote(str(folder))}",
        "  emberfit run include/pipelines/turbofan.yaml --airflow   # one run",
        "  emberfit up                                              # Airflow's UI",
    ]
    return Printout({"project": str(folder.resolve()), "written": written, "kept": kept}, lines)


@click.command()
@click.option(
    "--project",
    default=".",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="The folder that holds dags/ and include/. [.]",
)
@click.option("--port", default=8080, type=_PORT, metavar="N", help="Airflow's port. [8080]")
@click.option("--spark-port", default=15002, type=_PORT, metavar="N", help="Spark's. [15002]")
@common_options
def up(workspace: Workspace, project: Path, port: int, spark_port: int) -> Printout:
    """Start Airflow and a warm Spark on this machine."""
    from emberfit.devstack.stack import USER, Stack

    stack = Stack(workspace)
    stack.up(project, port, spark_port)
    return Printout(
        {"url": stack.url, "user": USER, "password": stack.password, "logs": str(workspace.logs)},
        [
            f"Airflow:  {stack.url}",
            f"User:     {USER}",
            f"Password: {stack.password}",
            "New DAGs are paused until you switch them on. Stop everything with `emberfit down`.",
        ],
    )


@click.command()
@common_options
def down(workspace: Workspace) -> Printout:
    """Stop what `emberfit up` started."""
    from emberfit.devstack.stack import Stack

    stopped = Stack(workspace).down()
    line = f"Stopped {', '.join(stopped)}." if stopped else f"Nothing runs from {workspace.home}."
    return Printout({"stopped": stopped}, [line])
