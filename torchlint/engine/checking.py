"""Paths in, findings out."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from torchlint.analysis import limits
from torchlint.analysis.files import Project
from torchlint.engine import registry, scheduling
from torchlint.engine.checked import Checked, with_findings
from torchlint.engine.checker import Checker, unreadable
from torchlint.engine.diagnostic import Diagnostic, Excerpt
from torchlint.engine.outcome import FileResult, Outcome, describe_failure
from torchlint.engine.selection import is_excluded
from torchlint.engine.settings import Configuration
from torchlint.errors import UsageError
from torchlint.observations import Observation
from torchlint.project.roots import find_root
from torchlint.source.file import SourceError, Span, is_notebook
from torchlint.source.reading import read_source
from torchlint.source.stack import on_large_stack

_KEPT_PROJECTS = 2
_DROPPED_LINES_FOR_A_COLLECTION = 500_000
"""Little is left for the collector, which has to look at every tree to find it."""
_MOST_SCREENED = 10
"""With more files, testing their triggers twice costs more than starting a worker."""


class Engine:
    def __init__(
        self,
        configuration: Configuration,
        *,
        use_triggers: bool = True,
        jobs: int | None = None,
        lists_checked: bool = False,
    ) -> None:
        """With `jobs`, files are checked in up to that many other processes, and otherwise in this one."""
        self.configuration = configuration
        self.use_triggers = use_triggers
        self.jobs = jobs
        self.lists_checked = lists_checked
        self._projects: dict[Path, Project] = {}
        self._roots: dict[Path, Path] = {}
        self._dropped_lines = 0

    def run(self, paths: list[Path], on_progress: Callable[[int], None] = lambda _: None) -> Outcome:
        results: dict[Path, FileResult] = {}

        def record(path: Path, result: FileResult) -> None:
            results[path] = result
            on_progress(len(results))

        shares = scheduling.shares(paths, self.jobs) if self.jobs else []
        # A lone worker only guards against libcst crashing, and is only cheap where it can be forked.
        if len(shares) > 1 or (shares and scheduling.CAN_FORK and on_large_stack(lambda: self._needs_libcst(paths))):
            from torchlint.engine import processes

            processes.check_each(self.check_each, shares, record)
        else:
            self.check_each(paths, record)
        in_order = [results[path] for path in paths]
        every = [each for result in in_order if not isinstance(result, str) for each in result]
        found = distinct(each for each in every if isinstance(each, Diagnostic))
        # Checking one file can lead to a finding in another.
        wanted = [
            each for each in found if each.site.path in results or not is_excluded(each.site.path, self.configuration)
        ]
        checked = (
            with_findings((each for each in every if isinstance(each, Checked)), wanted) if self.lists_checked else None
        )
        return Outcome(wanted, [result for result in in_order if isinstance(result, str)], len(paths), checked=checked)

    def check_each(self, paths: Iterable[Path], record: Callable[[Path, FileResult], None]) -> None:
        def work() -> None:
            for path in paths:
                record(path, self._result(path))
                self._free_memory()

        with _rare_collections():
            on_large_stack(work)

    def _free_memory(self) -> None:
        held = self._held_lines()
        while len(self._projects) > (1 if self._held_lines() > limits.HELD_LINES else _KEPT_PROJECTS):
            self._projects.pop(next(iter(self._projects))).trim(0)
        for project in self._projects.values():
            if project.held_lines > project.room_for_lines:
                project.trim(project.room_for_lines * 9 // 10)
        self._dropped_lines += held - self._held_lines()
        if self._dropped_lines > _DROPPED_LINES_FOR_A_COLLECTION:
            self._dropped_lines = 0
            gc.collect()

    def _held_lines(self) -> int:
        return sum(each.held_lines for each in self._projects.values())

    def _needs_libcst(self, paths: list[Path]) -> bool:
        if len(paths) > _MOST_SCREENED or any(map(is_notebook, paths)):
            return True
        try:
            files = (self.project_of(path).add(read_source(path)) for path in paths)
            return any(Checker(each, self.configuration).needs_libcst for each in files)
        except BaseException:  # checking the file meets this again, and reports it
            return True

    def project_of(self, path: Path) -> Project:
        if path.parent not in self._roots:
            settings = self.configuration.for_folder(path.parent)
            self._roots[path.parent] = find_root(path, self.configuration.working_folder, settings.folder)
        root = self._roots[path.parent]
        project = self._projects.pop(root) if root in self._projects else self._new_project(path)
        self._projects[root] = project  # the most recent comes last
        return project

    def refresh(self, path: Path) -> None:
        """For an engine that outlives an edit."""
        for project in self._projects.values():
            project.refresh(path)

    def paths_read(self) -> set[Path]:
        return {path for project in self._projects.values() for path in project.paths_read()}

    def _new_project(self, path: Path) -> Project:
        settings = self.configuration.for_folder(path.parent)
        return Project(
            self._roots[path.parent],
            settings.source_folders,
            settings.vocabulary,
            use_triggers=self.use_triggers,
            cache_folder=self.configuration.cache_folder,
        )

    def check(self, path: Path) -> Sequence[Diagnostic | Checked]:
        try:
            source = read_source(path)
        except SourceError as error:
            is_wanted = registry.UNREADABLE_FILE.code in self.configuration.for_folder(path.parent).codes_for(path)
            return [unreadable(Excerpt(path, Span(error.position, error.position), ()), error)] * is_wanted
        file = self.project_of(path).add(source)
        project, held = file.project, file.project.held_lines
        found = (checker := Checker(file, self.configuration)).diagnostics()
        project.most_lines_for_a_file = max(project.most_lines_for_a_file, project.held_lines - held)
        if file.source.unparsed_bodies:
            # Checking another file may be what asked for these bodies, and that must not change this file's findings.
            source.unparsed_bodies = {}
            file = self._new_project(path).add(source)
            found = (checker := Checker(file, self.configuration)).diagnostics()
        results = [*found, *(checker.checked() if self.lists_checked else ())]
        file.drop_answers()
        project.cache.save()  # a worker is killed once it has given its last result
        return results

    def findings_for(self, seen: Observation) -> list[Diagnostic]:
        file = self.project_of(seen.site.path).file(seen.site.path)
        return on_large_stack(lambda: list(Checker(file, self.configuration).observed(seen))) if file else []

    def observed_kinds(self, paths: Iterable[Path]) -> set[type[Observation]]:
        """Those that some selected rule makes findings of."""
        codes = {code for path in paths for code in self.configuration.for_folder(path.parent).codes_for(path)}
        observers = (each.observer for each in registry.installed_rules() if each.code in codes)
        return {each.observation_type for each in observers if each}

    def _result(self, path: Path) -> FileResult:
        try:
            return self.check(path)
        except UsageError:
            raise
        except BaseException as error:  # libcst's panics and a rule's `sys.exit()` are no Exceptions
            return describe_failure(path, error)


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Syntax trees are many small objects that stay alive, and the collector would keep scanning them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def distinct(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """One finding for each site and rule, the most severe, in the order of the report."""
    found: dict[object, Diagnostic] = {}
    for each in sorted(diagnostics, key=lambda each: (each.identity, -each.severity)):
        first = found.setdefault(each.identity, each)
        if not set(each.former_places) <= set(first.former_places):
            found[each.identity] = replace(first, former_places=first.former_places + each.former_places)
    return list(found.values())
