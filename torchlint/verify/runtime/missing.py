"""A value that couldn't be made, for code that is run without its script. It carries the reason along."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

_BOOKKEEPING = frozenset({"append", "update", "add_scalar", "log", "info"})


class MissingInputError(Exception):
    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause


class Missing:
    is_being_timed: ClassVar[Callable[[], bool]] = staticmethod(lambda: False)
    stand_in: ClassVar[Callable[..., Any]] = staticmethod(lambda *call: None)
    """Makes a torch call with a stand-in for what is missing, where one fits."""
    on_skipped_work: ClassVar[Callable[[str], None]] = staticmethod(lambda subject: None)
    last_called: ClassVar[Missing | None] = None
    """If the flagged code is never reached, this is the likeliest reason."""
    __array_ufunc__ = None

    def __init__(self, cause: str, attribute: str = "") -> None:
        vars(self).update(cause=cause, _attribute=attribute)

    cause: str
    _attribute: str

    @property
    def subject(self) -> str:
        return self.cause.partition(", which fails")[0]

    def __getattr__(self, name: str) -> Missing:
        if name.startswith("__"):
            raise AttributeError(name)
        return Missing(self.cause, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Missing:
        tensor = getattr(sys.modules.get("torch"), "Tensor", None)
        is_light = self._attribute in _BOOKKEEPING or (
            self._attribute != "backward" and hasattr(tensor, self._attribute)
        )
        if not is_light:
            if Missing.is_being_timed():
                self._refuse()  # this would be the work itself
            Missing.on_skipped_work(self.subject)
        Missing.last_called = self
        return Missing(self.cause)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        found = first_missing([args, kwargs])
        if found is None:
            return NotImplemented
        result = Missing.stand_in(function, args, kwargs or {})
        return result if result is not None else found._refuse() if Missing.is_being_timed() else found

    def __bool__(self) -> bool:
        return False

    def __format__(self, specification: str) -> str:
        return "?"

    def __setitem__(self, key: object, value: object) -> None:
        return None

    def __exit__(self, *details: object) -> None:
        return None

    def _itself(self, *others: object) -> Missing:
        return self

    def _refuse(self, *others: object, **more: object) -> NoReturn:
        raise MissingInputError(self.cause)

    __enter__ = __getitem__ = __neg__ = __lt__ = __le__ = __gt__ = __ge__ = _itself
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = _itself
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = _itself
    __iter__ = __next__ = __len__ = __index__ = __float__ = __fspath__ = __array__ = __mro_entries__ = _refuse


def first_missing(value: Any, depth: int = 3) -> Missing | None:
    if isinstance(value, Missing):
        return value
    parts = value.values() if type(value) is dict else value if type(value) in (list, tuple) else ()
    found = (first_missing(part, depth - 1) for part in list(parts)[:8] if depth)
    return next((each for each in found if each is not None), None)
