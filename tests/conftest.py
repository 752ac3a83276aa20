import functools
import os

import pytest

from torchlint.verify.launch.kernel import landlock, seccomp
from torchlint.verify.launch.kernel.protection import Protection
from torchlint.verify.runtime.sandbox import caches


@functools.cache
def has_gpu():
    import torch

    return torch.cuda.device_count() > 0


@pytest.fixture
def bare_kernel(monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 0)
    monkeypatch.setattr(seccomp, "is_available", lambda: False)


@pytest.fixture(params=[pytest.param("protected", marks=pytest.mark.sandbox), "unprotected"])
def kernel(request):
    if request.param == "unprotected":
        request.getfixturevalue("bare_kernel")


@pytest.fixture
def home(tmp_path_factory, monkeypatch):
    """Of the test's own, so that a guard that fails harms no real cache."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    for name in ("XDG_CACHE_HOME", "HF_HOME", "TORCH_HOME", "TRITON_HOME", "HF_HUB_OFFLINE", *caches.VARIABLES):
        monkeypatch.delenv(name, raising=False)
    for name in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv(caches.INDUCTOR_CACHE, str(folder / "inductor"))
    return folder


def pytest_runtest_setup(item):
    if item.get_closest_marker("sandbox") and Protection.of_this_machine().gap:
        pytest.skip("needs a kernel with Landlock and seccomp's notification")
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs a CUDA device")
