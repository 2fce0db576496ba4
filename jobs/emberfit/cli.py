"""The `emberfit` command."""

from importlib import import_module

import click

COMMANDS = ("init", "run", "fit", "inspect", "rank", "kernels", "score", "registry", "stack")
"""Modules of `emberfit.commands`. Each lists its click commands in its own `COMMANDS`."""


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="emberfit")
def main() -> None:
    """Regression and kernel estimation as scheduled, validated Spark pipelines."""


for _name in COMMANDS:
    for _command in import_module(f"emberfit.commands.{_name}").COMMANDS:
        main.add_command(_command)
