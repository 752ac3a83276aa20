"""Which of the project's datasets one may be that the program picks by name."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import libcst as cst

from torchlint.analysis import limits
from torchlint.analysis.limits import LimitReached
from torchlint.analysis.semantic.scopes import ClassScope
from torchlint.analysis.semantic.testing import holds_tests
from torchlint.analysis.values import calls, classes, configs, names
from torchlint.analysis.values.frames import Evaluator, Ref
from torchlint.analysis.values.kinds import SOMEWHERE, Class, Const, Instance, Picked, of_kind
from torchlint.source.nodes import walk

T = TypeVar("T")
_READ = (cst.Name, cst.Attribute, cst.Subscript, cst.SimpleString)


def candidates(picked: Picked, evaluator: Evaluator) -> list[Instance]:
    if picked.call is None and not picked.is_evaluated:
        return []
    words = [word for key in picked.keys for text in _texts_in(key) for word in re.findall(r"\w+", text)]
    name = _whole_name(picked.keys[-1]) if picked.keys else None
    found = [cls for path in _files(picked, words, evaluator) for cls in _datasets_in(path, evaluator)]
    if name:  # it may also be a library's
        found = [each for each in found if name.lower() in f"{each.scope.name} {each.scope.module.name}".lower()]
    found = _preferring(found, lambda each: each.scope.name in words)
    if not picked.keys and not picked.module:
        found = _preferring(found, lambda each: bool(each.scope.node.decorators))
    arguments = calls.arguments_of(picked.call) if picked.call else None
    return [Instance(each, picked.call, arguments, SOMEWHERE) for each in found]


def _texts_in(key: Ref) -> Iterator[str]:
    """The parts of a name that the code or its settings spell out."""
    for written in (key, *names.definitions(key)):
        for node in walk(written.node):
            if type(node) is cst.FormattedStringText:
                yield node.value
            elif type(node) in _READ and node in written.frame.scope.index.order:
                values = of_kind(configs.settled(written.at(node)), Const)
                yield from (each.value for each in values if isinstance(each.value, str))


def _whole_name(key: Ref) -> str | None:
    text = key.holding(configs.settled(key)).constant
    return text.rpartition(".")[2] if isinstance(text, str) and re.fullmatch(r"[\w.]+", text) else None


def _files(picked: Picked, words: list[str], evaluator: Evaluator) -> list[Path]:
    """Those that fit what is known of the name, and of them the nearest to the file in question."""
    project, home = evaluator.project, evaluator.home.path
    named = [
        path
        for word in words
        for path in project.mentioning(f"class {word}")
        if re.search(rf"class {word}\b", project.code(path))
    ]
    sampling = (each for each in project.mentioning("__getitem__") if "def __getitem__" in project.code(each))
    found = [each for each in dict.fromkeys([*named, *sampling]) if not holds_tests(project, each)]
    if module := picked.module:
        brought_in = project.import_closure(module) if module.suffix == ".py" else set()
        found = [each for each in found if each in brought_in or each.is_relative_to(module)]
    shared = {each: len(Path(os.path.commonpath([each, home])).parts) for each in found}
    found = _preferring(found, named.__contains__)
    for word in words:
        found = _preferring(found, lambda each, word=word: word in each.relative_to(project.root).with_suffix("").parts)  # type: ignore[misc]
    nearest = max((shared[each] for each in found), default=0)
    found = [each for each in found if shared[each] == nearest]
    if len(found) > limits.DATASET_FILES:
        raise LimitReached
    return found


def _datasets_in(path: Path, evaluator: Evaluator) -> Iterator[Class]:
    module = evaluator.project.scope(path)
    for scope in module.nested.values() if module else ():
        if isinstance(scope, ClassScope):
            cls = Class(scope, evaluator.frame(scope.parent))
            is_declared = any(each.endswith("Dataset") for each in classes.library_bases(cls))
            if is_declared or (classes.method(cls, "__getitem__") and "dataset" in scope.name.lower()):
                yield cls


def _preferring(found: list[T], fits: Callable[[T], bool]) -> list[T]:
    return list(filter(fits, found)) or found
