"""Paths in, findings out."""

from __future__ import annotations

import gc
import os
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from torchlint import registry, suppression
from torchlint.analysis.project import File, Project, find_root
from torchlint.config import Configuration
from torchlint.diagnostic import Diagnostic, Excerpt
from torchlint.errors import UsageError
from torchlint.rule import Finding, Rule
from torchlint.source.discovery import python_files
from torchlint.source.file import SourceError, SourceFile, Span, read_source
from torchlint.stack import on_large_stack


@dataclass
class Outcome:
    diagnostics: list[Diagnostic] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """Internal errors. Each names the file that it cost."""
    file_count: int = 0


def collect(paths: Iterable[Path]) -> list[Path]:
    """The files to check. One that is named is checked whatever it is called."""
    found: dict[Path, None] = {}
    for given in paths:
        if not os.path.lexists(given):
            raise UsageError(f"`{given}` doesn't exist")
        path = Path(os.path.abspath(given))
        found |= dict.fromkeys(python_files(path) if path.is_dir() else [path])
    return list(found)


class Engine:
    def __init__(self, configuration: Configuration, *, use_triggers: bool = True) -> None:
        self.configuration = configuration
        self.use_triggers = use_triggers
        self._projects: dict[Path, Project] = {}
        self._roots: dict[Path, Path] = {}

    def run(self, paths: list[Path], on_progress: Callable[[int], None] = lambda _: None) -> Outcome:
        def check_each() -> Outcome:
            outcome = Outcome(file_count=len(paths))
            for done, path in enumerate(paths, 1):
                try:
                    outcome.diagnostics += self.check(path)
                except UsageError:
                    raise
                except Exception as error:
                    outcome.failures.append(_describe_failure(path, error))
                on_progress(done)
            outcome.diagnostics = distinct(outcome.diagnostics)
            return outcome

        with _rare_collections():
            return on_large_stack(check_each)

    def project_of(self, path: Path) -> Project:
        if path.parent not in self._roots:
            settings = self.configuration.for_folder(path.parent)
            self._roots[path.parent] = find_root(path, Path.cwd(), settings.folder)
        root = self._roots[path.parent]
        if root not in self._projects:
            self._projects[root] = Project(root)
        return self._projects[root]

    def check(self, path: Path) -> list[Diagnostic]:
        codes = self.configuration.for_folder(path.parent).codes
        source = None
        try:
            source = read_source(path)
            file = self.project_of(path).add(source)
            broken = source.broken_cells if registry.UNREADABLE_FILE.code in codes else ()
            rules = [rule for rule in registry.installed_rules() if rule.code in codes]
            return [*(_unreadable(path, source, each) for each in broken), *self._findings(file, rules)]
        except SourceError as error:
            return [_unreadable(path, source, error)] if registry.UNREADABLE_FILE.code in codes else []

    def _findings(self, file: File, rules: list[Rule]) -> Iterator[Diagnostic]:
        if file.outline.rejection is not None:
            file.scope  # noqa: B018  libcst has the last word, and raises if it agrees
        triggered = [rule for rule in rules if not self.use_triggers or rule.trigger(file)]
        if not triggered:
            return
        from torchlint.analysis.module import Module

        module = Module(file)
        for rule in triggered:
            yield from (_diagnostic(rule, each) for each in rule.check(module) if self._is_wanted(rule, each))

    def _is_wanted(self, rule: Rule, finding: Finding) -> bool:
        """The finding's own file has the say, also when checking another one led to it."""
        file = finding.site.scope.module.file
        directives = file.remember("directives", lambda: suppression.directives(file.source.text))
        is_suppressed = any(each.covers(rule, finding.site.span.start.row) for each in directives)
        return not is_suppressed and rule.code in self.configuration.for_folder(file.path.parent).codes


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Syntax trees are many small objects that stay alive, and the collector would keep scanning them."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, 20, 20)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def distinct(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """One finding for each site and rule, the most severe, in the order of the report."""
    found: dict[object, Diagnostic] = {}
    for each in sorted(diagnostics, key=lambda each: (each.identity, -each.severity)):
        found.setdefault(each.identity, each)
    return list(found.values())


def _diagnostic(rule: Rule, finding: Finding) -> Diagnostic:
    site = finding.site
    related = (each for each in finding.related if each.site != site and not each.site.scope.is_quoted)
    return Diagnostic(
        rule.code,
        rule.name,
        finding.severity or rule.severity,
        Excerpt.of(site.source, site.span),
        finding.message,
        finding.help,
        tuple(Excerpt.of(each.site.source, each.site.span, each.message) for each in related),
        finding.fix,
        finding.probe,
    )


def _unreadable(path: Path, source: SourceFile | None, error: SourceError) -> Diagnostic:
    rule, span = registry.UNREADABLE_FILE, Span(error.position, error.position)
    site = Excerpt.of(source, span) if source else Excerpt(path, span, ())
    return Diagnostic(rule.code, rule.name, rule.severity, site, error.reason, "repair the file, or exclude it")


def _describe_failure(path: Path, error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"internal error while checking {path}: {error!r} at {Path(frame.filename).name}:{frame.lineno}"
