"""One file's findings: triggers, rules and suppression."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.analysis.files import File
from torchlint.engine import registry, suppression, unused_suppression
from torchlint.engine.checked import Checked
from torchlint.engine.diagnostic import Diagnostic, Excerpt
from torchlint.engine.settings import Configuration
from torchlint.engine.suppression import Directive
from torchlint.errors import UsageError
from torchlint.observations import Observation, Suspicion
from torchlint.project.tables import Entry
from torchlint.rule import Finding, Fix, Rule
from torchlint.source.file import SourceError, SourceFile, Span
from torchlint.source.tuning import import_libcst

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.analysis.semantic.scopes import Site


class RuleError(Exception):
    """A rule raised. This names the rule, and its cause is what was raised."""


class Checker:
    def __init__(self, file: File, configuration: Configuration) -> None:
        self._file = file
        self._configuration = configuration
        self._hidden: dict[Directive, list[Rule]] = defaultdict(list)

    @property
    def needs_libcst(self) -> bool:
        return self._file.outline.rejection is not None or any(map(self._is_triggered, self._rules()))

    def diagnostics(self) -> list[Diagnostic]:
        file, source = self._file, self._file.source
        is_audited = unused_suppression.RULE.code in self._codes(file)
        try:
            found = list(self._findings())
            # What a limit kept from being found may be what a comment is there for.
            is_audited &= "_module" not in vars(self) or not self._module.evaluator().abandoned
            problems = [*source.broken_cells, *source.unparsed_bodies.values()]
        except SourceError as error:
            found, problems, is_audited = [], [error], False
        for problem in problems:
            if self._is_wanted(registry.UNREADABLE_FILE, file, problem.position.row):
                found.append(unreadable(Excerpt.of(source, Span(problem.position, problem.position)), problem))
        return [*found, *(self._unused_suppressions() if is_audited and not source.unparsed_bodies else ())]

    def checked(self) -> list[Checked]:
        file = self._file
        if (
            not (triggers.clocks(file) or triggers.loaders(file) or "elapsed_time" in file.source.code)
            or not file.parses
        ):
            return []
        from torchlint.analysis.survey import survey

        return [
            Checked(kind, Excerpt.of(site.source, site.span), verdict, start.location if start else None)
            for kind, site, verdict, start in survey(self._module)
            if site.scope.module.file is file
        ]

    def observed(self, seen: Observation) -> Iterator[Diagnostic]:
        for rule in self._rules():
            if not rule.observer or not isinstance(seen, rule.observer.observation_type):
                continue
            if (not isinstance(seen, Suspicion) or self._is_triggered(rule)) and self._file.parses:
                with self._module.evaluator().question(rule):
                    for each in self._unsuppressed(rule, rule.observer.judge(self._module, seen)):
                        yield replace(each, is_from_run=True)

    @cached_property
    def _module(self) -> Module:
        import_libcst()
        from torchlint.analysis.module import Module

        return Module(self._file)

    def _rules(self) -> list[Rule]:
        codes, installed = self._codes(self._file), registry.installed_rules()
        if unused_suppression.RULE.code in codes:
            codes |= {rule.code for rule in unused_suppression.rules_named(_directives(self._file), installed)}
        return [rule for rule in installed if rule.code in codes]

    def _is_triggered(self, rule: Rule) -> bool:
        return rule.trigger is not None and (not self._file.project.use_triggers or rule.trigger(self._file))

    def _findings(self) -> Iterator[Diagnostic]:
        file = self._file
        if file.outline.rejection is not None:
            file.scope  # noqa: B018  libcst has the last word, and raises if it agrees
        for rule in self._rules():
            try:
                if rule.check is None or not self._is_triggered(rule):
                    continue
                module = self._module
                with module.evaluator().question(rule):
                    yield from self._unsuppressed(rule, rule.check(module))
            except (SourceError, UsageError):
                raise
            except Exception as error:
                raise RuleError(rule.code) from error

    def _unsuppressed(self, rule: Rule, findings: Iterable[Finding]) -> Iterator[Diagnostic]:
        for each in findings:
            sites = filter(None, (each.site, each.former_site))
            # Every site is asked, since that marks its comments as used.
            answers = [self._is_wanted(rule, site.scope.module.file, site.span.start.row) for site in sites]
            if all(answers):
                yield _diagnostic(rule, each)

    def _codes(self, file: File) -> frozenset[str]:
        return self._configuration.for_folder(file.path.parent).codes_for(file.path)

    def _is_wanted(self, rule: Rule, file: File, row: int) -> bool:
        """The finding's own file has the say, also when checking another one led to it."""
        covering = [each for each in _directives(file) if each.covers(rule, row)]
        for directive in covering if file.path == self._file.path else ():
            self._hidden[directive].append(rule)
        return not covering and rule.code in self._codes(file)

    def _unused_suppressions(self) -> Iterator[Diagnostic]:
        rule, source = unused_suppression.RULE, self._file.source
        for each in unused_suppression.find(source, _directives(self._file), self._hidden, registry.installed_rules()):
            site = Excerpt.of(source, each.span)
            diagnostic = Diagnostic(rule.code, rule.name, rule.severity, site, each.message, "remove it")
            yield _with_fix(diagnostic, each.fix, source)


def _directives(file: File) -> list[Directive]:
    return file.remember("directives", lambda: suppression.directives(file.source))


def unreadable(site: Excerpt, error: SourceError) -> Diagnostic:
    rule = registry.UNREADABLE_FILE
    advice = f"repair the {'cell' if site.cell else 'file'}, or exclude {'the notebook' if site.cell else 'it'}"
    return Diagnostic(rule.code, rule.name, rule.severity, site, error.reason, advice)


def _diagnostic(rule: Rule, finding: Finding) -> Diagnostic:
    site = finding.site
    related = (
        each
        for each in finding.related
        if isinstance(each.site, Entry) or not (each.site == site or each.site.scope.is_quoted)
    )
    former = finding.former_site
    diagnostic = Diagnostic(
        rule.code,
        rule.name,
        finding.severity or rule.severity,
        Excerpt.of(site.source, site.span),
        finding.message,
        finding.help,
        tuple(Excerpt.of(each.site.source, each.site.span, each.message) for each in related),
        probe=finding.probe,
        definition=_definition(site),
        former_places=((Excerpt.of(former.source, former.span), _definition(former)),) if former else (),
    )
    return _with_fix(diagnostic, finding.fix, site.source)


def _definition(site: Site) -> str:
    names, scope = [], site.scope
    while scope.parent is not None:
        names.append(scope.name)
        scope = scope.parent
    return ".".join(reversed(names))


def _with_fix(diagnostic: Diagnostic, fix: Fix | None, source: SourceFile) -> Diagnostic:
    from torchlint.source.placing import place

    edits = place(source, fix.edits) if fix else None
    return replace(diagnostic, fix=fix if edits else None, edits=edits or (), digest=source.digest)
