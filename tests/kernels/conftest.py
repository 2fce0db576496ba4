import pytest

from emberfit.kernels import sketching


@pytest.fixture(params=["by value", "binned"])
def either_way(request, monkeypatch):
    """Small curves keep their values. With few bins to spare, they are binned as large ones are."""
    if request.param == "binned":
        monkeypatch.setattr(sketching, "_MOST_BINS", 64)
