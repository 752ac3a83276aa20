"""Reads and uploads as calls of Python functions, which a trace can see and a trial can change. Only for a while."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ..compiling import is_traced_by_dynamo, skip_frames
from ..device import torch

_READS = ("item", "tolist", "cpu", "__bool__", "__float__", "__int__")


class _Method:
    """Only a plain tensor gets the wrapper. A subclass's `__torch_function__` looks for the class's own method."""

    def __init__(self, original: Any, wrapper: Callable[..., Any], plain: type) -> None:
        self._original, self._wrapper, self._plain = original, wrapper, plain

    @skip_frames
    def __get__(self, tensor: Any, kind: type | None = None) -> Any:
        return (self._wrapper if type(tensor) is self._plain else self._original).__get__(tensor, kind)


class _Patch:
    names: Iterable[str]

    def __init__(self) -> None:
        self._users = 0
        self._own: dict[str, Any] = {}

    def __enter__(self) -> None:
        self._users += 1
        kind = torch().Tensor
        for name in self.names if self._users == 1 else ():
            self._own[name] = vars(kind).get(name)
            original = getattr(kind, name)
            setattr(kind, name, _Method(original, skip_frames(self._wrapper(name, original)), kind))

    def __exit__(self, *error: object) -> None:
        self._users -= 1
        kind = torch().Tensor
        for name in () if self._users else self.names:
            delattr(kind, name) if self._own[name] is None else setattr(kind, name, self._own[name])

    def _wrapper(self, name: str, original: Callable[..., Any]) -> Callable[..., Any]:
        raise NotImplementedError


@skip_frames
def read(original: Callable[..., Any], tensor: Any, args: Any, kwargs: Any) -> Any:
    return original(tensor, *args, **kwargs)


class Reads(_Patch):
    names = _READS

    def _wrapper(self, name: str, original: Callable[..., Any]) -> Callable[..., Any]:
        is_traced = is_traced_by_dynamo()

        def reading(tensor: Any, *args: Any, **kwargs: Any) -> Any:
            if is_traced() or not tensor.is_cuda:
                return original(tensor, *args, **kwargs)
            return read(original, tensor, args, kwargs)

        return reading


class Moves(_Patch):
    names = ("to", "cuda")
    is_corrected = False

    def _wrapper(self, name: str, original: Callable[..., Any]) -> Callable[..., Any]:
        is_traced = is_traced_by_dynamo()

        def moving(tensor: Any, *args: Any, **kwargs: Any) -> Any:
            is_on_host = not is_traced() and not tensor.is_cuda and not tensor.is_meta
            if is_on_host and (name == "cuda" or _is_gpu(args[0] if args else kwargs.get("device"))):
                return self.upload(original, tensor, args, kwargs)
            return original(tensor, *args, **kwargs)

        return moving

    @skip_frames
    def upload(self, original: Callable[..., Any], tensor: Any, args: Any, kwargs: Any) -> Any:
        if self.is_corrected and can_be_pinned(tensor) and not any(type(each) is bool for each in args):
            tensor, kwargs = tensor.pin_memory(), {**kwargs, "non_blocking": True}
        return original(tensor, *args, **kwargs)


@skip_frames
def can_be_pinned(tensor: Any) -> bool:
    """An expanded tensor can't, as its elements share memory."""
    return (
        not tensor.is_cuda
        and tensor.layout is torch().strided
        and not tensor.requires_grad
        and 0 not in tensor.stride()
    )


@skip_frames
def _is_gpu(target: Any) -> bool:
    if isinstance(target, (str, torch().device)):
        return str(target).startswith("cuda")
    return type(target) is int or (torch().is_tensor(target) and target.is_cuda)
