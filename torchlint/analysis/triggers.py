"""Cheap tests on a file's text. A file that passes none of a rule's triggers is never parsed for it."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from torchlint.analysis import limits, screening
from torchlint.analysis.files import File
from torchlint.analysis.timing.clock_names import may_read_clock
from torchlint.libraries.tensors import SHAPE_FACTORIES

Trigger = Callable[[File], bool]

MOVES = re.compile(r"\.[\s\\]*(?:to|cuda|type|type_as)\b|device|map_location|cuda")
_RUNS_IN_WORKERS = (
    "def __getitem__",
    "def __iter__",
    "def __call__",
    "def get(",
    "worker_id",
    "worker_init",
    "Lambda",
)
_HAZARD = re.compile(r"cuda|device|open\b|File\b|VideoCapture")


def mentions(pattern: str) -> Trigger:
    compiled = re.compile(pattern)
    return lambda file: bool(compiled.search(file.source.text))


def mentions_all(*words: str) -> Trigger:
    return lambda file: all(word in file.source.text for word in words)


def either(*triggers: Trigger) -> Trigger:
    return lambda file: any(trigger(file) for trigger in triggers)


def clocks(file: File) -> bool:
    return may_read_clock(file)


def loaders(file: File) -> bool:
    text = file.source.code
    return "Loader" in text or any(name in text for name in file.spellings(file.project.vocabulary.loader_classes))


def workers(file: File) -> bool:
    return bool(loaders_with_workers(file))


def may_hold_worker_hazard(file: File) -> bool:
    text = file.source.code
    return any(word in text for word in _RUNS_IN_WORKERS) or (loaders(file) and "worker" in text)


def loaders_with_workers(file: File) -> list[Path]:
    """The files whose loaders may run this file's code in workers: itself, its importers and what they import."""

    def find() -> list[Path]:
        text, project = file.source.code, file.project
        if not may_hold_worker_hazard(file):
            return []
        own = [file.path] * (loaders(file) and ("worker" in text or "prefetch" in text))
        if not any(word in text for word in _RUNS_IN_WORKERS) or not _HAZARD.search(text):
            return own
        makers = {path for path in project.mentioning("_workers") if b"Loader" in project.contents[path]}
        importers = project.importers(file.path) if makers - {file.path} else []
        beside = (
            path
            for importer in (file.path, *importers[: limits.LOADER_FILES])
            for path in sorted(project.imports_of(importer))
        )
        found = [*(path for path in importers if path in makers), *(path for path in beside if path in makers)]
        return list(dict.fromkeys([*own, *found]))[: limits.LOADER_FILES]

    return file.remember("loaders with workers", find)


def collation(file: File) -> bool:
    """The file binds a collate function, or moves data and may be imported along with one that does."""
    if "collate" in file.source.code:
        return True
    if not MOVES.search(file.source.code):
        return False
    return bool(collate_binders(file))


def collate_binders(file: File) -> list[Path]:
    """The other files that name a `collate_fn`, and that are imported together with this one."""
    project = file.project
    binders = [path for path in project.mentioning("collate") if path != file.path]
    joiners = [path for path in project.mentioning("ollat") if file.path in project.import_closure(path)]
    joiners += [file.path] * ("oader" in file.source.code)  # it may hand a function to one that makes the loader
    return [path for path in binders if any(path in project.import_closure(joiner) for joiner in joiners)]


def chains(file: File) -> bool:
    return screening.has_chained_conversion(file.source.code)


def moved_factories(file: File) -> bool:
    return screening.has_moved_factory(file.source.code, file.spellings(SHAPE_FACTORIES))


def widened_bytes(file: File) -> bool:
    return screening.mentions_bytes(file.source.code) and screening.has_cast_upload(file.source.code)


def uploaded_variables(file: File) -> bool:
    return bool(screening.uploaded_host_variables(file.source.code))


def lists_of_arrays(file: File) -> bool:
    return screening.may_build_from_lists(file.source.code, file)


def restarts(file: File) -> bool:
    return screening.has_fresh_iterator(file.source.code) and screening.may_train(file.source.code)


def downloads(file: File) -> bool:
    text = file.source.code
    return "non_blocking" in text and ("cpu" in text or "copy_" in text)
