"""The `validate` section: what the rows must satisfy before anything is learned from them."""

from emberfit.spec.base import Section


class Checks(Section):
    suite: str | None = None
