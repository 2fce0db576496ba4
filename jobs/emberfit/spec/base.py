"""What every section of a spec is built from."""

import re
from pathlib import Path
from typing import Annotated, Any, TypeVar
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from emberfit.errors import did_you_mean

T = TypeVar("T")

_URI = re.compile(r"[a-z][a-z0-9+.-]+:")


class Section(BaseModel):
    """A group of settings that refuses unknown keys and offers the nearest known one."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
        validate_default=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if values is None:  # a YAML key with nothing under it
            return {}
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in values if isinstance(values, dict) else ():
            if key not in known:
                raise ValueError(f"unknown key {key!r}. {did_you_mean(str(key), known)}")
        return values


def _resolve(location: str, info: ValidationInfo) -> str:
    """Anchor a relative path at the spec's folder or, if typed as an override, the current one."""
    if _URI.match(location):
        return location
    context = info.context or {}
    folder = Path() if location in context.get("typed", ()) else context.get("folder", Path())
    return str((folder / Path(location).expanduser()).resolve())


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"unknown zone {name!r}. Write one such as Europe/Paris.") from None
    return name


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Location = Annotated[str, Field(min_length=1), AfterValidator(_resolve)]
"""A file, folder, glob or URI."""

Many = Annotated[list[T], BeforeValidator(as_list)]
"""A list, or a single value that stands for a list of one."""

Zone = Annotated[str, AfterValidator(_known_zone)]

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=100)]
"""Safe as a folder name, a DAG id and a registered model's name."""
