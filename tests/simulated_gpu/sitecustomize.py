"""With this folder on PYTHONPATH, a real job's torch has the simulated GPU."""

import importlib.abc
import importlib.machinery
import sys

from simulated_clock import Clock


def simulate():
    import simulated_cuda

    clock = Clock()
    clock.install(is_alone=False)
    simulated_cuda.install(clock)


class AfterTorchImport(importlib.abc.MetaPathFinder):
    def find_spec(self, name, path=None, target=None):
        if name != "torch":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), simulate())
        return spec


def simulate_driver():
    """For torchlint's question about the GPU, which then needn't import torch, as on a real machine."""
    import ctypes
    import runpy
    import types

    def name_device(name, size, number):
        name.value = b"a simulated GPU"

    driver = types.SimpleNamespace(cuInit=lambda flags: 0, cuDeviceGetName=name_device)
    ctypes.CDLL, runpy.run_path = lambda library: driver, lambda version_file: {"cuda": "simulated"}


sys.meta_path.insert(0, AfterTorchImport())
if "libcuda" in sys.orig_argv[-1]:
    simulate_driver()
