"""The `validate` section: what the rows must satisfy before anything is learned from them."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, ValidationInfo

from emberfit.spec.base import Location, Section


def _locate_named(suite: object, info: ValidationInfo) -> object:
    """A bare name stands for a file in the `expectations` folder beside the spec's folder."""
    if not isinstance(suite, str) or suite.endswith(".json") or Path(suite).name != suite:
        return suite
    folder: Path = (info.context or {}).get("folder", Path())
    return str(folder.resolve().parent / "expectations" / f"{suite}.json")


class Checks(Section):
    suite: Annotated[Location, BeforeValidator(_locate_named)] | None = None
    """A Great Expectations suite, as JSON."""
    min_rows: PositiveInt = 1
    min_share: float = Field(0.5, ge=0, le=1)
    """The fewest rows, as a share of the smallest input that recent runs accepted."""
    max_age_days: PositiveFloat | None = None
    """How far the newest row may lag behind the window's end or, with no window, the run."""
    max_missing: float | None = Field(None, ge=0, le=1)
    """The largest share of empty cells in a used column. If unset, over half is a warning."""
