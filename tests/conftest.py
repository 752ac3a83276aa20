import functools
import os
from collections import Counter

import pytest

from torchlint.analysis.queries import Queries
from torchlint.source.tuning import import_libcst
from torchlint.verify.launch.kernel import landlock, seccomp
from torchlint.verify.launch.kernel.protection import Protection
from torchlint.verify.runtime.sandbox import caches

import_libcst()  # before any test's module does, so that the nodes are those of a real run


@pytest.fixture(autouse=True, scope="session")
def cache_of_the_test_run(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCHLINT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("TORCHLINT_NO_CACHE", raising=False)
        yield


@pytest.fixture
def counts(monkeypatch):
    """The queries that are worked out, and by file name, the lines that libcst parses."""
    from torchlint.source import tree

    found, compute, chunk, parse = Counter(), Queries._compute, tree.Tree._chunk, tree.parse_lines
    parsing = []

    def counted_compute(*arguments):
        found["queries"] += 1
        return compute(*arguments)

    def named_chunk(own, *arguments, **options):
        parsing[:] = [own.source.path.name]
        return chunk(own, *arguments, **options)

    def counted_parse(lines, **options):
        found[parsing[0]] += len(lines)
        return parse(lines, **options)

    monkeypatch.setattr(Queries, "_compute", counted_compute)
    monkeypatch.setattr(tree.Tree, "_chunk", named_chunk)
    monkeypatch.setattr(tree, "parse_lines", counted_parse)
    return found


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
