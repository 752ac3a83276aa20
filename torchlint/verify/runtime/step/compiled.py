"""What the job has given to `torch.compile`, how often Dynamo has compiled, and compiling with dynamic shapes."""

from __future__ import annotations

import re
import sys
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from ..device import torch
from ..job import Hook
from ..patching import wrap
from ..records import Line
from .beats import Beats
from .ledger import Outcome, Remedy

_AGAIN_AND_AGAIN = 4
"""Dynamo compiles twice to learn that a size varies, and once more for evaluation."""


class _Call(NamedTuple):
    """Of `torch.compile`. It doesn't hold the model, which it would keep alive."""

    line: Line | None
    options: dict[str, Any]


def compilations() -> list[int]:
    """Of each piece of code."""
    return list(getattr(sys.modules.get("torch._dynamo.convert_frame"), "FRAME_COMPILE_COUNTER", {}).values())


class Compiler(Hook):
    def install(self) -> None:
        self._beats = self.job.hook(Beats)
        self._compiled: weakref.WeakKeyDictionary[Any, _Call] = weakref.WeakKeyDictionary()
        self.on_import("torch", lambda library: wrap(library, "compile", self._compile))

    def _compile(self, original: Callable[..., Any], model: Any = None, **options: Any) -> Any:
        self._original, compiled = original, original(model, **options)
        # Given no model, it returns a decorator, which comes here again.
        noted = None if model is None or compiled is model else self.call(self._note, compiled, model, options)
        return compiled if noted is None else noted

    def _note(self, compiled: Any, model: Any, options: dict[str, Any]) -> Any:
        if isinstance(model, type):
            return None
        if not isinstance(compiled, torch().nn.Module):
            chosen = [compiled]
            compiled = self._beats.watching(compiled, chosen)
            vars(compiled).update(_torchlint_compiled=(model, chosen), _torchdynamo_wrapper_id=id(compiled))
        self._compiled[compiled] = _Call(self.job.sites.calling_line(sys._getframe()), options)
        return compiled

    def outcome(self) -> Outcome | None:
        """To be filled in by a trial, if some code has been compiled again and again."""
        most = max(compilations(), default=0)
        failures = getattr(sys.modules.get("torch._dynamo.utils"), "guard_failures", {})
        if most < _AGAIN_AND_AGAIN or not failures or not self._compiled:
            return None
        code, reasons = max(failures.items(), key=lambda each: len(each[1]))

        def is_likely(compiled: Any) -> tuple[bool, bool, bool]:
            model, is_static = _model(compiled), self._compiled[compiled].options.get("dynamic") is False
            function = getattr(model, "forward", model)
            return getattr(function, "__code__", None) is code, is_static, function is not model

        config = torch()._dynamo.config
        limit = getattr(config, "recompile_limit", None) or config.cache_size_limit
        line = self._compiled[max(self._compiled, key=is_likely)].line
        return Outcome(Remedy.DYNAMIC_SHAPES, line, figures=[most, limit], reason=_reason(str(reasons[-1])))

    def can_be_dynamic(self, line: Line | None) -> bool:
        return any(each.line == line and not each.options.get("dynamic") for each in self._compiled.values())

    def make_dynamic(self, line: Line | None) -> None:
        """What one line has compiled. There is no way back, short of compiling it all again."""
        torch()._dynamo.reset()
        for compiled, call in [each for each in self._compiled.items() if each[1].line == line]:
            again = self._original(_model(compiled), **{**call.options, "dynamic": True})
            if isinstance(compiled, torch().nn.Module):
                compiled.forward = again.forward
            else:
                compiled._torchlint_compiled[1][0] = again


def _model(compiled: Any) -> Any:
    return compiled._orig_mod if isinstance(compiled, torch().nn.Module) else compiled._torchlint_compiled[0]


def _reason(failure: str) -> str:
    """Without its number, and without a key or a text that the job compared, which may be a secret."""
    first = re.sub(r"^[\d/_]+: ", "", failure.strip().partition("\n")[0].partition("  #")[0].strip())
    first = re.sub(r"""(?<!\bL)\[(['"]).*?\1\]""", "[...]", first)  # older versions name a variable as L['x']
    return re.sub(r"""(== *)[\[({b]*['"].*""", r"\1...", first)[:160]
