"""The names of the output's columns. They differ in more than letter case, which Spark ignores."""

from collections.abc import Iterable, Sequence


def output_names(names: Sequence[str], added: Iterable[str]) -> list[str]:
    """The input's column names, with `input_` before those that an added column takes."""
    reserved = {name.casefold() for name in added}
    taken, found = reserved | {name.casefold() for name in names}, []
    for name in names:
        if name.casefold() in reserved:
            while name.casefold() in taken:
                name = f"input_{name}"
            taken.add(name.casefold())
        found.append(name)
    return found


def effect_names(columns: Sequence[str]) -> list[str]:
    """Of the base, and then of each column's effect."""
    return [f"effect_{name}" for name in ("base", *output_names(columns, ["base"]))]
