import pytest


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, quick_compiling):
    """Short tracks then span several blocks, and are not mostly padding."""
    monkeypatch.setattr("movezoo.inference.smoothing.tracks.BLOCK", 32)
