"""The commands `density` and `smooth`, which call the Python functions of the same names."""

from collections.abc import Callable
from typing import Any

import click

import emberfit
from emberfit.cli.common import Printout, common_options, overrides_option
from emberfit.cli.pipelines import call_and_print
from emberfit.workspace import Workspace


def _kernel_options(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.option(
            "--kernel",
            metavar="K",
            help="epanechnikov (the default), uniform, triangular, biweight or gaussian.",
        ),
        click.option(
            "--bandwidth",
            metavar="H|RULE",
            help="A kernel's half-width or a Gaussian's deviation, in days for dates; or "
            "sheather-jones, cv, silverman or scott. [the first for density, cv for smooth]",
        ),
        click.option(
            "--scale",
            type=click.Choice(["auto", "linear", "log"]),
            help="Of x. auto takes log for wide positive data, unless --bandwidth is given.",
        ),
        click.option(
            "--period", type=float, metavar="P", help="x is cyclic, as hours are with 24."
        ),
        click.option(
            "--grid",
            type=int,
            metavar="N",
            help="N even points from the minimum to the maximum. [the bulk of the data]",
        ),
        click.option("--by", metavar="COL", help="One curve for each value of this column."),
        click.option("--weight", metavar="COL", help="A column of row weights."),
        overrides_option,
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("rows", metavar="FILE")
@click.option("--column", metavar="X", required=True, multiple=True, help="Repeatable.")
@click.option("--above", metavar="V", multiple=True, help="Give the share above V. Repeatable.")
@click.option("--joint", is_flag=True, help="Also estimate two columns' density together.")
@_kernel_options
@common_options
def density(workspace: Workspace, **options: Any) -> Printout:
    """Estimate the density of a column."""
    return call_and_print(emberfit.density, workspace, **options)


@click.command()
@click.argument("rows", metavar="FILE")
@click.option("--x", metavar="X", required=True, help="A column of numbers, dates or times.")
@click.option("--y", metavar="Y", required=True, multiple=True, help="Repeatable.")
@click.option(
    "--degree",
    type=click.IntRange(0, 1),
    metavar="0|1",
    help="0 is Nadaraya-Watson (the default), and 1 is local linear.",
)
@click.option(
    "--quantile",
    "quantiles",
    type=float,
    metavar="Q",
    multiple=True,
    help="Add the curve of a quantile, such as 0.95. Repeatable.",
)
@_kernel_options
@common_options
def smooth(workspace: Workspace, **options: Any) -> Printout:
    """Estimate the mean of one column as a smooth function of another."""
    return call_and_print(emberfit.smooth, workspace, **options)
