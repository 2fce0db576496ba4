"""The base of what a stage tells later stages and the user. It is stored as JSON."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict
from upath import UPath


class StageResult(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    stage: ClassVar[str]
    shown: ClassVar[set[str]] = set()
    """The fields that join a command's JSON."""

    headline: list[str] = []
    """The outcome in words."""
    alert: str | None = None
    """What someone should look at. The run goes on to its report; see `stages.check`."""

    def output(self, folder: UPath) -> dict[str, Any]:
        """`folder` holds the stage's files."""
        return self.model_dump(include=self.shown, exclude_unset=True)
