import functools

import pytest


@functools.cache
def has_gpu():
    import torch

    return torch.cuda.device_count() > 0


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs a CUDA device")
