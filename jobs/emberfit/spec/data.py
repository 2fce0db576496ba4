"""The `data` section: where the rows are, how to read them and what their columns mean."""

import codecs
import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    field_validator,
    model_validator,
)

from emberfit.spec.base import Location, Many, Section, Zone

SIMULATED = "simulated:"
JDBC_USER, JDBC_PASSWORD = "EMBERFIT_JDBC_USER", "EMBERFIT_JDBC_PASSWORD"

Codes = Many[str] | dict[str, Many[str]]
"""Values for every column, or for each named column its own."""
ColumnType = Literal["integer", "number", "boolean", "date", "timestamp", "text"]
"""Stored as long, double, boolean, date, timestamp (UTC) and string."""
DateOrder = Literal["dmy", "mdy", "ymd"]
PercentUnit = Literal["fraction", "points"]
"""What 47% is as a bare number: 0.47, or 47."""

_SPAN = re.compile(r"([1-9]\d{0,4}) ?(min|h|d|w)")
_SPAN_UNITS = {"min": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}


def _without_secrets(location: str) -> str:
    """Specs are copied into manifests and reports, so they must hold no password."""
    in_parameters = r"(?i)^jdbc:.*(password|pwd|secret|token)\w*=|^jdbc:oracle:\w+:[^@]+@"
    if re.search(rf"{in_parameters}|^[\w:+.-]+://[^/@]*:[^/]*@", location):
        raise ValueError(
            "take the password out of the location. For a database, name an Airflow connection in "
            f"data.jdbc.connection, or set {JDBC_USER} and {JDBC_PASSWORD}."
        )
    return location


Input = Annotated[Location, AfterValidator(_without_secrets)]
"""A file, folder, glob or URI; `table:NAME`; a `jdbc:` URL; or `simulated:NAME`."""


class Life(Section):
    """Label each row with its unit's remaining life, in the time column's units or in days."""

    cap: PositiveFloat | None = None
    all_failed: bool = False
    """Every unit of data.train fails at its last row."""
    failure: str | None = None
    """A column that is true on the row at which a unit fails."""
    failure_marks: Literal["row", "unit"] | None = None
    """`unit`: the column is instead true on all rows of a unit that fails at its last row."""
    events: Input | None = None
    """A table of failures, with the unit and time columns."""
    maintenance: Input | None = None
    """A table like `events`, of the services that ended a life before it failed."""
    horizons: Many[PositiveFloat] = Field([], max_length=20)
    """Each adds the column `risk_<h>`: the chance of failure within h."""

    @field_validator("horizons")
    @classmethod
    def _rising(cls, horizons: list[float]) -> list[float]:
        return sorted(set(horizons))

    @property
    def reach(self) -> float | None:
        """The stretch of time ahead that matters."""
        return self.cap or 4 * max(self.horizons, default=0) or None

    @property
    def risks(self) -> dict[str, float]:
        """The horizons, by their columns."""
        return {f"risk_{horizon:.15g}": horizon for horizon in self.horizons}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.all_failed + bool(self.failure) + bool(self.events) > 1:
            raise ValueError("set only one of all_failed, failure and events.")
        return self


class Window(Section):
    """Read only recent rows of data.train."""

    last: str
    """A span such as 30d, 12h, 2w or 90min before the run's end, or `interval` for its own."""
    column: str | None = None
    """A date or timestamp column; data.time by default."""
    timezone: Zone = "UTC"
    """Where days begin, and the zone of times that are written without one."""
    partitions: Many[str] = Field([], max_length=4)
    """Folder keys that follow the column: one date, or year, month, day and hour in that order."""

    @field_validator("last")
    @classmethod
    def _known_span(cls, text: str) -> str:
        if text != "interval" and not _SPAN.fullmatch(text):
            raise ValueError(f"write a span such as 30d, 12h, 2w or 90min, or interval, not {text}")
        return text

    @property
    def span(self) -> timedelta | None:
        match = _SPAN.fullmatch(self.last)
        return timedelta(**{_SPAN_UNITS[match[2]]: int(match[1])}) if match else None


class Jdbc(Section):
    """What to read where an input is a `jdbc:` URL."""

    table: str
    test_table: str | None = None
    events_table: str | None = None
    maintenance_table: str | None = None
    join_table: str | None = None
    logs_table: str | None = None
    connection: str | None = None
    """The Airflow connection that holds the login; without it, the environment does."""
    driver: str | None = None


class Data(Section):
    train: Input
    test: Input | None = None
    truth: Input | None = None
    target: str | None = None
    unit: str | None = None
    time: str | None = None
    key: Many[str] | None = None
    """The columns that identify a row, by which predictions are logged. Unset: unit and time."""
    weight: str | None = None
    exposure: str | None = None
    join: Many[Input] = Field([], max_length=20)
    """Tables of attributes, each joined on the columns that it shares with the rows."""
    logs: Many[Input] = Field([], max_length=20)
    """Tables of events, each with the unit and time columns."""
    life: Life | None = None
    window: Window | None = None
    jdbc: Jdbc | None = None

    format: Literal["text", "jsonl", "parquet"] | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quote: str | None = Field(None, max_length=1)
    escape: str | None = Field(None, max_length=1)
    skip: NonNegativeInt | None = None
    header: bool | None = None
    columns: list[str] | None = None

    decimal: Literal[".", ","] | None = None
    date_order: DateOrder | None = None
    percent: PercentUnit | None = None
    types: dict[str, ColumnType] = Field(default_factory=dict)
    missing: Codes = Field(default_factory=list)
    not_missing: Codes = Field(default_factory=list)
    max_rejected: float = Field(0.05, ge=0, le=1)

    @model_validator(mode="before")
    @classmethod
    def _keep_simulated_from_real(cls, values: Any) -> Any:
        """Pointing a shipped spec at real rows drops the simulated files that went with it."""
        if not isinstance(values, dict):
            return values
        values = dict(values)
        for leader, follower in (("train", "test"), ("test", "truth")):
            if is_simulated(values.get(follower)) and not is_simulated(values.get(leader)):
                values[follower] = None
        if not is_simulated(values.get("train")):
            values = _real(values, ("join", "logs"))
            if isinstance(values.get("life"), dict):
                values["life"] = _real(values["life"], ("events", "maintenance"))
        return values

    @field_validator("join", "logs", mode="before")
    @classmethod
    def _none_is_empty(cls, tables: Any) -> Any:
        return [] if tables is None else tables

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}. Write one such as cp1252.") from None

    @field_validator("decimal", mode="before")
    @classmethod
    def _named_mark(cls, mark: Any) -> Any:
        return {"point": ".", "comma": ","}.get(str(mark), mark)

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, text: str | None) -> str | None:
        text = _DELIMITERS.get(text or "", text)
        if text not in (None, "none") and not re.fullmatch(r"[\t -~]", text or ""):
            raise ValueError("write one character, or comma, semicolon, tab, pipe, space or none.")
        return text

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        named = self.target, self.unit, self.time, self.weight, self.exposure
        roles = [name.casefold() for name in named if name]
        if len(set(roles)) < len(roles):
            raise ValueError("target, unit, time, weight and exposure must be different columns.")
        if self.target and self.target.casefold() in map(str.casefold, self.key or []):
            raise ValueError("key cannot hold the target, which is unknown when a row is scored.")
        if self.life and self.exposure:
            raise ValueError("a remaining life has no exposure.")
        for key in ("life", "logs"):  # scoring, which has no target, takes these from its model
            if self.target and getattr(self, key) and not (self.unit and self.time):
                raise ValueError(f"{key} needs data.unit and data.time.")
        if self.truth and not (self.test and self.life):
            raise ValueError("truth labels the units of data.test, and needs it and data.life.")
        if self.window and not self.window_column:
            raise ValueError("window needs data.window.column or data.time.")
        if self.train.startswith("jdbc:") and not self.jdbc:
            raise ValueError("a jdbc: URL needs data.jdbc.table.")
        return self

    @property
    def locations(self) -> dict[str, str]:
        """Of the inputs that are set, by key."""
        inputs = {"train": self.train, "test": self.test, "truth": self.truth}
        if self.life:
            inputs |= {"life.events": self.life.events, "life.maintenance": self.life.maintenance}
        for key, tables in (("join", self.join), ("logs", self.logs)):
            inputs |= {f"{key}.{at}": location for at, location in enumerate(tables)}
        return {key: location for key, location in inputs.items() if location}

    @property
    def key_columns(self) -> list[str]:
        """Empty if nothing identifies a row."""
        default = [self.unit, self.time] if self.unit and self.time else []
        return default if self.key is None else list(dict.fromkeys(self.key))

    @property
    def window_column(self) -> str | None:
        if not self.window:
            return None
        column = self.window.column or self.time
        is_time = (column or "").casefold() == (self.time or "").casefold()
        return self.time if is_time else column


def _real(values: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: own for key, own in values.items() if not (key in keys and is_simulated(own))}


def is_simulated(location: object) -> bool:
    return isinstance(location, str) and location.startswith(SIMULATED)
