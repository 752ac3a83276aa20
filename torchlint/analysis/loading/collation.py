"""Collate functions that use the GPU. The function and its loader are often in different files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from torchlint.analysis.files import File, Reach
from torchlint.analysis.loading.construction import find_loaders
from torchlint.analysis.loading.loaders import Loader
from torchlint.analysis.loading.moves import move_at
from torchlint.analysis.screening import may_move
from torchlint.analysis.semantic.scopes import FunctionScope, Site
from torchlint.analysis.semantic.testing import is_test_file
from torchlint.analysis.triggers import collate_binders, loaders
from torchlint.analysis.values import callers
from torchlint.analysis.values.frames import Evaluator, Ref
from torchlint.analysis.values.kinds import Place
from torchlint.source.nodes import keyword_argument, last_name


@dataclass(frozen=True)
class GpuCollate:
    move: Site
    place: Place
    loader: Loader | None


def gpu_collates(file: File) -> list[GpuCollate]:
    """Those that this file holds or binds. Each is judged from the file that holds it, so both give one answer."""
    bound = {each.move for each in _bound_in(file)}
    elsewhere = dict.fromkeys(move.scope.module.file for move in bound if move.scope.module.file is not file)
    return _held_in(file) + [each for other in elsewhere for each in _held_in(other) if each.move in bound]


def _bound_in(file: File) -> list[GpuCollate]:
    """It has its own evaluator, so that the answer is the same whichever file asks."""

    def find() -> Iterator[GpuCollate]:
        evaluator = Evaluator(file)
        for loader in find_loaders(file.scope, evaluator) if _binds(file) else ():
            with evaluator.question(loader):
                if move := loader.collate_move:
                    yield GpuCollate(move.ref.site, move.device.place, loader)

    return file.remember("bound collates", lambda: list(find()))


def _holders(binder: File) -> set[Path]:
    return binder.keep("collate holders", lambda: {each.move.source.path for each in _bound_in(binder)})


def _binds(file: File) -> bool:
    text = file.source.code
    is_named = "collate_fn" in text or ("collat" in text and loaders(file))
    return is_named and file.keep("parses", lambda: file.parses, Reach.OWN)


def _held_in(file: File) -> list[GpuCollate]:
    if not may_move(file.source.code):
        return []
    binders = [
        each
        for path in collate_binders(file)
        if (each := file.project.file(path)) and _binds(each) and not is_test_file(each)
    ]
    bound = (each for binder in (file, *binders) if file.path in _holders(binder) for each in _bound_in(binder))
    found = [each for each in bound if each.move.scope.module.file is file]
    return found + [each for each in _unbound(file, binders) if each.move.scope not in {f.move.scope for f in found}]


def _unbound(file: File, binders: list[File]) -> Iterator[GpuCollate]:
    """A function named `collate_fn` that nothing in sight binds or calls."""
    if not re.search(r"\bdef collate_fn\b", file.source.code):
        return
    evaluator = Evaluator(file)
    for scope in file.scope.search(may_move):
        if not isinstance(scope, FunctionScope) or scope.name != "collate_fn":
            continue
        with evaluator.question(scope):
            moves = (move_at(Ref(call, evaluator.frame(scope))) for call in scope.index.calls)
            move = next((each for each in moves if each and each.device.place is Place.GPU), None)
            if (
                move
                and not callers.frames_of(scope, evaluator)
                and not any(map(_hands_on_collate_fn, (file, *binders)))
            ):
                yield GpuCollate(move.ref.site, Place.GPU, None)


def _hands_on_collate_fn(file: File) -> bool:
    """Whether it is given to something that is no loader, such as Ray's `iter_torch_batches`."""
    calls = (call for scope in file.scope.search(re.compile("collate_fn")) for call in scope.index.calls)
    given = ((call, keyword_argument(call, "collate_fn")) for call in calls)
    return any(arg and last_name(arg.value) == "collate_fn" and "Loader" not in last_name(call) for call, arg in given)
