"""Code that is being compiled, traced or captured. An experiment would break it, or become part of it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

from .device import torch, uses_gpu
from .patching import after_import

F = TypeVar("F", bound=Callable[..., Any])
_SKIPPED: set[CodeType] = set()


def skip_frames(function: F) -> F:
    """Keep Dynamo from compiling a wrapper that it meets between two graphs. What that calls is compiled as before."""
    if (code := function.__code__) not in _SKIPPED:
        _SKIPPED.add(code)
        after_import("torch._dynamo", lambda dynamo: dynamo.eval_frame.skip_code(code))
    return function


def is_traced_by_dynamo() -> Callable[[], bool]:
    """A function that is true only in code that Dynamo traces. torch has it from 2.3 on."""
    return getattr(getattr(torch(), "compiler", None), "is_dynamo_compiling", bool)


class Builtin:
    """An object that instrumented code reaches as a built-in, also from inside `torch.compile`."""

    def __call__(self) -> None:
        """Dynamo fails on a built-in that can't be called."""

    def never_compile(self, *methods: str) -> None:
        after_import("torch._dynamo", functools.partial(self._hide_from, methods))

    def _hide_from(self, methods: tuple[str, ...], dynamo: Any) -> None:
        for name in methods:
            setattr(self, name, dynamo.disable(getattr(self, name)))


def is_dynamo(module: str) -> bool:
    return module.startswith("torch._dynamo")


def obstacle(caller: str) -> str | None:
    """Why nothing can be measured just now. `caller` is the module that asks, which is Dynamo's while it compiles."""
    library = torch()
    if library is None:
        return None
    if is_dynamo(caller):
        return "it runs inside `torch.compile`; set `TORCH_COMPILE_DISABLE=1` to measure it uncompiled"
    if library.jit.is_tracing() or _is_exporting():
        return "it runs only while the model is traced or exported"
    if uses_gpu() and library.cuda.is_current_stream_capturing():
        return "it runs only while a CUDA graph is captured"
    return None


def _is_exporting() -> bool:
    is_compiling = getattr(getattr(torch(), "compiler", None), "is_compiling", None)  # from torch 2.3 on
    return is_compiling is not None and bool(is_compiling())
