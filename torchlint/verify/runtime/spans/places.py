"""What a running frame stands for: a line of the project, a library's function, or a kind of work."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Iterable
from types import CodeType, FrameType

from ..collect.epochs import Epoch
from ..compiling import is_traced_by_dynamo
from ..device import torch
from ..job import Hook
from ..patching import member
from ..records import Line
from ..sites import RUNTIME, Sites, outwards
from . import tensors
from .profile import Place, Work

_WRAPS = inspect.CO_NESTED | inspect.CO_VARARGS
_OWN_WORK = {
    Hook.call.__code__: Work.OWN,
    Epoch.__next__.__code__: Work.FETCH,
    Epoch.start.__code__: Work.EPOCH_START,
    tensors.read.__code__: Work.READ,
    tensors.Moves.upload.__code__: Work.UPLOAD,
}
_TORCH_WORK = {
    "save": Work.SAVE,
    **dict.fromkeys(("cuda.synchronize", "cuda.Stream.synchronize", "cuda.Event.synchronize"), Work.SYNCHRONIZE),
    "accelerator.synchronize": Work.SYNCHRONIZE,
}


class Role(enum.Enum):
    PROJECT = enum.auto()
    FRAMEWORK = enum.auto()
    """A library's function between the loop and the model. It is taken line by line, as the project's are."""
    WRAPPER = enum.auto()
    """It only hands a call on."""
    LIBRARY = enum.auto()


class Places:
    def __init__(self, sites: Sites, framework: Iterable[CodeType] = ()) -> None:
        self._sites, self._framework = sites, list(framework)
        self.roles: dict[int, Role | Work] = {}
        """By a code object's identity, since hashing one is slow."""
        self._kept: list[CodeType] = []

    def role(self, frame: FrameType) -> Role | Work:
        code = frame.f_code
        if id(code) not in self.roles:
            self._kept.append(code)
            self.roles[id(code)] = self._role(frame)
        return self.roles[id(code)]

    def _role(self, frame: FrameType) -> Role | Work:
        code, module = frame.f_code, _module(frame)
        if code.co_filename.startswith(RUNTIME):
            return _OWN_WORK.get(code, Role.WRAPPER)
        if self._sites.line_of(frame):
            return Role.PROJECT
        for name, work in _TORCH_WORK.items():
            function = member(torch(), name.split("."))
            if getattr(inspect.unwrap(function), "__code__", None) is code:
                return work
        if code.co_flags & _WRAPS == _WRAPS or code is getattr(is_traced_by_dynamo(), "__code__", None):
            return Role.WRAPPER
        is_between = module.partition(".")[0] != "torch" and any(code is each for each in self._framework)
        return Role.FRAMEWORK if is_between else Role.LIBRARY

    def of(self, frame: FrameType, until: CodeType | None = None) -> Place:
        lines: list[Line] = []
        function, work, caller = "", Work.PLAIN, None
        for each in outwards(frame):
            if each.f_code is until:
                break
            role = self.role(each)
            if role is Role.PROJECT:
                lines += filter(None, [self._sites.line_of(each)])
            elif role in (Work.FETCH, Work.EPOCH_START, Work.OWN):  # whatever it has called
                lines, function, work, caller = [], "", Work(role), None
            elif isinstance(role, Work) and caller is None:
                work = role
            is_named = role is Role.LIBRARY or role in _TORCH_WORK.values() or (role is Role.FRAMEWORK and not function)
            if caller is None and is_named:
                function = _name(each)
            if caller is None and role in (Role.PROJECT, Role.FRAMEWORK):
                caller = role
        return Place(tuple(lines), function, work, caller is Role.FRAMEWORK)


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _name(frame: FrameType) -> str:
    code = frame.f_code
    return f"{_module(frame).partition('.')[0]}.{getattr(code, 'co_qualname', code.co_name)}"
