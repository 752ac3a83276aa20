"""Typed data as JSON, in the folder that a run's processes share."""

from __future__ import annotations

import dataclasses
import enum
import json
import os
from typing import Any, TypeVar

FOLDER_VARIABLE = "TORCHLINT_RUN"
SUFFIX = ".jsonl"
_MOST_OPEN = 16
_TYPES: dict[str, Any] = {}


class Stored:
    """A dataclass or an enum that can be saved. It is no pickle, which would let a job run code outside its sandbox."""

    def __init_subclass__(cls) -> None:
        if _TYPES.setdefault(cls.__name__, cls) is not cls:
            raise TypeError(f"two stored types are named {cls.__name__}")


S = TypeVar("S", bound=Stored)


def _tagged(value: Any) -> dict[str, Any]:
    names = ["name"] if isinstance(value, enum.Enum) else [each.name for each in dataclasses.fields(value)]
    return {"@": type(value).__name__, **{name: getattr(value, name) for name in names}}


def _typed(fields: dict[str, Any]) -> Any:
    if "@" not in fields:
        return fields
    kind = _TYPES[fields.pop("@")]
    if issubclass(kind, enum.Enum):
        return kind[fields["name"]]
    value = kind(
        **{each.name: fields.pop(each.name) for each in dataclasses.fields(kind) if each.init and each.name in fields}
    )
    vars(value).update(fields)
    return value


def dumps(value: object) -> str:
    return json.dumps(value, default=_tagged)


def loads(text: str) -> Any:
    return json.loads(text, object_hook=_typed)


def save(folder: str, value: Stored, name: str = "") -> None:
    """As one more line, which takes the job a third as long as replacing a file. The name is the type's by default."""
    add_note(folder, name or type(value).__name__, value)


def load(folder: str, kind: type[S], name: str = "") -> S | None:
    """What was saved last."""
    lines = _whole_lines(folder, name or kind.__name__)
    value: S | None = loads(lines[-1].decode()) if lines else None
    return value


def load_sure(folder: str, kind: type[S]) -> S:
    """What was saved before the run began."""
    value = load(folder, kind)
    assert value is not None, f"{folder} has no {kind.__name__}"
    return value


def add_note(folder: str, name: str, note: object) -> None:
    """Append to a list that all processes share."""
    with open(os.path.join(folder, f"{name}{SUFFIX}"), "ab") as file:
        file.write(_line(note))


class _Appender:
    def __init__(self, descriptor: int) -> None:
        self.descriptor, self._close = descriptor, os.close  # which is gone by the time that Python ends

    def __del__(self) -> None:
        self._close(self.descriptor)


class OpenFiles:
    """Saves for a running job, where the sandbox takes far longer to open a file than a line takes to write."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._latest: dict[str, _Appender] = {}

    def _file(self, name: str, flags: int = 0) -> _Appender:
        path, flags = os.path.join(self._folder, f"{name}{SUFFIX}"), flags | os.O_WRONLY | os.O_CREAT | os.O_APPEND
        known = self._latest.pop(name, None)
        file = self._latest[name] = known or _Appender(os.open(path, flags, 0o666))
        for old in list(self._latest)[:-_MOST_OPEN]:
            self._latest.pop(old, None)
        return file

    def claim(self, name: str) -> bool:
        """Whether nothing of this name was claimed or saved before, by any process."""
        try:
            return name not in self._latest and bool(self._file(name, os.O_EXCL))
        except FileExistsError:
            return False

    def save(self, value: Stored, name: str = "") -> None:
        file = self._file(name or type(value).__name__)
        os.write(file.descriptor, _line(value))


def _line(note: object) -> bytes:
    return f"{dumps(note)}\n".encode()


def read_notes(folder: str, name: str) -> list[Any]:
    return [loads(line.decode()) for line in dict.fromkeys(_whole_lines(folder, name))]


def _whole_lines(folder: str, name: str) -> list[bytes]:
    """A process may be killed at any moment, or be writing just now."""
    try:
        with open(os.path.join(folder, f"{name}{SUFFIX}"), "rb") as file:
            return file.read().split(b"\n")[:-1]
    except FileNotFoundError:
        return []


def claim(folder: str, name: str) -> bool:
    """Whether this is the first process to ask."""
    try:
        os.close(os.open(os.path.join(folder, f"{name}.claim"), os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return False
    return True


def is_claimed(folder: str, name: str) -> bool:
    return os.path.exists(os.path.join(folder, f"{name}.claim"))
