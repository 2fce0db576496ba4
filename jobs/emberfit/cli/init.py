"""`emberfit init`."""

from pathlib import Path

import click

from emberfit.cli.common import Printout, common_options
from emberfit.workspace import Workspace


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@common_options
def init(workspace: Workspace, folder: Path) -> Printout:
    """Write dags/, include/ and the compose stack for a new project.

    Files that exist are kept as they are.
    """
    from shlex import quote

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


COMMANDS = [init]
