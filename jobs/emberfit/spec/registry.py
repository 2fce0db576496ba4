"""The `registry` section: what a model must achieve to become the champion."""

from emberfit.spec.base import Section


class Registry(Section):
    enabled: bool = True
