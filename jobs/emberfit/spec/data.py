"""The `data` section: where the rows are, how to read them and what their columns mean."""

from pydantic import PositiveFloat

from emberfit.spec.base import Location, Section


class Life(Section):
    """Label each row with its unit's remaining life, in the time column's units or in days."""

    cap: PositiveFloat | None = None
    all_failed: bool = False
    failure: str | None = None
    events: Location | None = None


class Data(Section):
    train: Location
    test: Location | None = None
    truth: Location | None = None
    target: str | None = None
    unit: str | None = None
    time: str | None = None
    life: Life | None = None
    columns: list[str] | None = None
