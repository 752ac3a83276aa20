"""What static analysis knows of a loader that a run has shown to be slow, and where its worker count is set."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import libcst as cst

from torchlint.analysis import running
from torchlint.analysis.loading.builders import built_by
from torchlint.analysis.loading.loaders import Loader
from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.scopes import Site
from torchlint.analysis.values.frames import Ref
from torchlint.analysis.values.kinds import Instance, Object
from torchlint.libraries.registry import known
from torchlint.observations import Row, SlowLoader
from torchlint.project.configuration import SUFFIXES
from torchlint.project.tables import Table
from torchlint.source.nodes import last_name, literal

if TYPE_CHECKING:
    from torchlint.analysis.module import Module


def site_and_loader(module: Module, seen: SlowLoader) -> tuple[Site | None, Loader | None]:
    """A trainer makes its loader when it is started, which may be far from where it is made."""
    site = running.call_on(module.file.project, seen.site, (seen.callee,))
    loaders, on_the_row = _own_loaders(module), loader_on(module, seen.site)
    if on_the_row and (site is None or last_name(site.node) != seen.callee):
        return on_the_row.site, on_the_row
    exact = [each for each in loaders if site and each.site.node is site.node]
    built = [each for each in loaders if site and each.built and seen.library and each.site.scope is site.scope]
    started = list(_of_receiver(module, site)) if site and seen.library else []
    return site, next(iter(exact or started or built * (len(built) == 1)), None)


def loader_on(module: Module, place: Row) -> Loader | None:
    """The one that is made on a line which a run has named."""
    return next((each for each in _own_loaders(module) if each.site.span.start.row == place.row), None)


def _own_loaders(module: Module) -> list[Loader]:
    return [each for each in module.loaders if each.site.scope.module is module.scope]


def _of_receiver(module: Module, call: Site) -> Iterator[Loader]:
    """The loader of the trainer whose method is called here."""
    method = cst.ensure_type(call.node, cst.Call).func
    if isinstance(method, cst.Attribute):
        for value in Ref(method.value, module.evaluator().frame(call.scope)).values:
            if isinstance(value, (Object, Instance)) and value.call and (loader := built_by(value, value.call)):
                yield loader


def advice_outside_the_code(module: Module, seen: SlowLoader, loader: Loader | None) -> str | None:
    """For a count that the command line or a configuration file gives, or can give."""
    given = loader.option("num_workers") if loader else None
    if given is not None and literal(given.node) == seen.workers and given.known is None:
        return None
    is_left_out = loader is not None and given is None and not loader.arguments.is_open and not loader.built
    setting = loader.worker_setting if loader else None
    if is_left_out:
        return None
    if advice := next(_in_the_command(module, seen), None):
        return advice
    files = list(_named_files(seen))
    if setting and setting.entry and setting.entry.value == seen.workers:
        return _set_in(setting.label, seen.best, setting.entry.source.path)
    if setting and setting.is_flag and setting.label.startswith("-"):
        return f"pass `{setting.label} {seen.best}`"
    if seen.library and len(files) == 1 and (option := option_of(seen.library)):
        return _set_in(option, seen.best, files[0])
    return None


def advice_in_the_code(seen: SlowLoader, loader: Loader | None) -> str:
    setting, given = (loader.worker_setting, loader.option("num_workers")) if loader else (None, None)
    if setting and not setting.entry:
        return f"set `{setting.label}` to {seen.best}"
    if loader and given and given.known is None and not loader.built and literal(given.node) != seen.workers:
        return f"set `{given.site.text}` to {seen.best}"
    option = loader.worker_option if loader else option_of(seen.library or "") or "num_workers"
    return f"pass `{option}={seen.best}`"


def option_of(library: str, option: str = "num_workers") -> str | None:
    builders = (builder for builder, names in known.loader_builders.items() if library in names.packages)
    return next((dict(each.renamed).get(option, option) for each in builders), None)


def _in_the_command(module: Module, seen: SlowLoader) -> Iterator[str]:
    for word, following in pairwise((*seen.command, "")):
        name, equals, value = word.partition("=")
        if hints.WORKERS.fits(name) and (value if equals else following) == str(seen.workers):
            yield f"pass `{name}{equals or ' '}{seen.best}`"
    for path in _named_files(seen):
        table = module.file.project.configuration.table(path)
        for each in table.within() if isinstance(table, Table) else ():
            counts = (key for key, entry in each.entries.items() if hints.WORKERS.fits(key))
            yield from (_set_in(key, seen.best, path) for key in counts if each.entries[key].value == seen.workers)


def _named_files(seen: SlowLoader) -> Iterator[Path]:
    paths = (Path(word.rpartition("=")[2]) for word in seen.command if word.endswith(SUFFIXES))
    return (each.absolute() for each in paths if each.is_file())


def _set_in(key: str, count: int, file: Path) -> str:
    form = {".toml": "{} = {}", ".json": '"{}": {}'}.get(file.suffix, "{}: {}")
    return f"set `{form.format(re.sub(r'^.*[.]', '', key), count)}` in {file.name}"
