"""Telling whether a run's inputs have changed, without reading them."""

from emberfit.spec.pipeline import Spec


def fingerprints(spec: Spec) -> dict[str, str | None]:
    """A digest for each input location, or None where a change cannot be seen."""
    data = spec.data
    return dict.fromkeys(filter(None, (data.train, data.test, data.truth)))
