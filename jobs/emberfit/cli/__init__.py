"""The `emberfit` command. Each command imports its work as it runs, so that --help is quick."""

import atexit
import gc

import click

from emberfit.cli.curves import density, smooth
from emberfit.cli.explore import inspect, rank
from emberfit.cli.pipelines import fit, monitor, run, score
from emberfit.cli.registry import compare, promote, runs, undo
from emberfit.cli.stack import down, init, up

COMMANDS = [run, fit, score, monitor, density, smooth, inspect, rank]
COMMANDS += [runs, compare, promote, undo, init, up, down]


@click.group(
    commands=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="emberfit")
def main() -> None:
    """Regression and kernel estimation as scheduled, validated Spark pipelines."""
    # Importing the libraries makes millions of objects that live until exit. Searching them for
    # garbage, during the imports and again at exit, costs most of a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
