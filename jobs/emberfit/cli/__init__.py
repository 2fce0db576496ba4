"""The `emberfit` command."""

import atexit
import gc
from importlib import import_module

import click

COMMANDS = ("init", "run", "fit", "inspect", "rank", "kernels", "score", "registry", "stack")
"""Modules of `emberfit.cli`. Each lists its click commands in its own `COMMANDS`."""


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="emberfit")
def main() -> None:
    """Regression and kernel estimation as scheduled, validated Spark pipelines."""
    # Importing the libraries makes millions of objects that live until exit. Searching them for
    # garbage, during the imports and again at exit, costs most of a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


for _name in COMMANDS:
    for _command in import_module(f"emberfit.cli.{_name}").COMMANDS:
        main.add_command(_command)
