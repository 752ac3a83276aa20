import functools

import pytest

from torchlint.verify.runtime import landlock


@functools.cache
def has_gpu():
    import torch

    return torch.cuda.device_count() > 0


@pytest.fixture
def idle_machine(monkeypatch):
    """For a verification in this process: other tests keep the machine busy, and then nothing would be cleared."""
    monkeypatch.setattr("torchlint.verify.runtime.load.BUSY_CPU_SHARE", float("inf"))
    monkeypatch.setattr("torchlint.verify.runtime.load.BUSY_GPU_PERCENT", float("inf"))


@pytest.fixture(params=[pytest.param("with Landlock", marks=pytest.mark.landlock), "without Landlock"])
def kernel(request, monkeypatch):
    if request.param == "without Landlock":
        monkeypatch.setattr(landlock, "version", lambda: 0)


def pytest_runtest_setup(item):
    if item.get_closest_marker("landlock") and not landlock.version():
        pytest.skip("needs a kernel with Landlock")
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs a CUDA device")
