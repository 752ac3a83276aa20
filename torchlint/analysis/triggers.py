"""Cheap tests on a file's text. A file that passes none of a rule's triggers is never parsed for it."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from torchlint.analysis import limits, screening
from torchlint.analysis.files import File
from torchlint.analysis.timing.clock_names import may_read_clock
from torchlint.analysis.transfers.makers import has_moved_factory
from torchlint.libraries.registry import known
from torchlint.source.lexing import has_word

Trigger = Callable[[File], bool]

_RUNS_IN_WORKERS = (
    "def __getitem__",
    "def __iter__",
    "def __call__",
    "def get(",
    "worker_id",
    "worker_init",
    "Lambda",
)
_TYPE_KEY = re.compile(r"""dict\s*\(\s*type\b|["']type["']\s*:""")
_HAZARD = re.compile(
    "|".join([r"cuda|device|open\b", *sorted((known.shared_handles | known.random_generators).endings - {"open"})])
)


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
    if (
        "Loader" in text
        or describes_loaders(text)
        or any(all(word in text for word in each) for each in loader_words())
    ):
        return True
    return any(name in text for name in file.spellings(file.project.vocabulary.loader_classes))


def loader_words() -> list[tuple[str, ...]]:
    """For each way that a library makes a loader: the callee's name, and what else the code must say."""
    return [
        *(each.words for each in known.loader_builders),
        *((name, "oader") for name in sorted(known.instantiators.endings - {"call"})),
    ]


def describes_loaders(text: str) -> bool:
    return "num_workers" in text and "dataset" in text and bool(_TYPE_KEY.search(text))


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
        own = [file.path] * (loaders(file) and ("worker" in text or "prefetch" in text or "**" in text))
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
    if "collat" in file.source.code:
        return True
    if not screening.may_move(file.source.code):
        return False
    return bool(collate_binders(file))


def collate_binders(file: File) -> list[Path]:
    """The other files that name a `collate_fn`, and that are imported together with this one."""
    project = file.project
    binders = [path for path in project.mentioning("collat") if path != file.path]
    own = [file.path] * ("oader" in file.source.code)  # it may hand a function to one that makes the loader
    apart = set(binders)
    for joiner in (*own, *project.mentioning("ollat")):
        if apart and file.path in (closure := project.import_closure(joiner)):
            apart -= closure
    return [path for path in binders if path not in apart]


def chains(file: File) -> bool:
    return screening.has_chained_conversion(file.source.code)


def moved_factories(file: File) -> bool:
    return has_moved_factory(file.source.code, file)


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
    return screening.may_not_block(text) and ("cpu" in text or "copy_" in text)


def bare_moves(file: File) -> bool:
    return screening.has_bare_move(file.source.code)


def element_reads(file: File) -> bool:
    return screening.reads_elements(file.source.code)


def anomaly_switches(file: File) -> bool:
    text = file.source.code
    return any(
        any(name in text for name in names.endings)
        and (switch.position is not None or switch.parameter is None or switch.parameter in text or "**" in text)
        for switch, names in known.anomaly_switches.items()
    )


def sample_code(file: File) -> bool:
    """The file may hold a dataset that uses the GPU, or a loader with workers may run its code."""
    text = file.source.code
    return workers(file) or (("def __getitem__" in text or "def get(" in text) and "Dataset" in text and "cuda" in text)


def samplers(file: File) -> bool:
    """It may make a distributed sampler, or one of the project's that has a `set_epoch`."""
    code, project = file.source.code, file.project
    if "Sampler" not in code:
        return False
    if "DistributedSampler" in code or "def set_epoch" in code:
        return True
    defining = {*project.mentioning("def set_epoch"), *project.mentioning("DistributedSampler)")}
    return bool(defining) and not defining.isdisjoint(project.import_closure(file.path))


def lasting_workers(file: File) -> bool:
    return bool(makers_of_lasting_workers(file))


def makers_of_lasting_workers(file: File) -> list[Path]:
    """The files whose loaders may keep their workers: itself, and if it has epochs, its neighbours by import."""
    code, project = file.source.code, file.project
    found = [file.path] * ("persistent_workers" in code)
    if "epoch" in code and "dataset" in code.lower():
        others = (each for each in project.mentioning("persistent_workers") if each != file.path)
        found += (e for e in others if e in project.imports_of(file.path) or file.path in project.imports_of(e))
    return found[: limits.LOADER_FILES]


def replicas(file: File) -> bool:
    """It makes a loader, and it or a file that it imports or that imports it wraps a model for several ranks."""
    if not loaders(file):
        return False
    project = file.project
    words = (known.replicating_wrappers | known.replicating_functions).endings
    if any(name in file.source.code for name in words):
        return True
    mentions = ((path, name) for name in words for path in project.mentioning(name))
    return any(
        (file.path in project.imports_of(path) or path in project.imports_of(file.path))
        and has_word(project.code(path), name)
        for path, name in mentions
    )
