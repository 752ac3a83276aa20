"""What a rule's author imports. Nothing here needs libcst, so loading the rules stays cheap."""

from __future__ import annotations

import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from torchlint.probes import Probe
from torchlint.source.edits import Edit

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.analysis.semantic.scopes import Site
    from torchlint.analysis.triggers import Trigger
    from torchlint.observations import Observation
    from torchlint.project.tables import Entry

T = TypeVar("T")


class Severity(IntEnum):
    NOTE = 1
    """The gain is small, or the GPU is likely but not shown."""
    WARNING = 2
    """A figure is wrong, or the code is much slower."""
    ERROR = 3
    """It crashes, or gives wrong values."""

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Fix:
    title: str
    edits: tuple[Edit, ...]
    """All in the finding's own file."""
    _: KW_ONLY
    is_safe: bool


class Related(NamedTuple):
    site: Site | Entry
    """In code, or in a configuration file."""
    message: str


@dataclass(frozen=True)
class Finding:
    site: Site
    message: str
    _: KW_ONLY
    help: str
    related: Sequence[Related] = ()
    severity: Severity | None = None
    """If it isn't the rule's."""
    fix: Fix | None = None
    probe: Probe | None = None
    former_site: Site | None = None
    """Where an earlier release, or static analysis, reports it. A suppression or a baseline's entry there holds too."""


class Observer(NamedTuple):
    """How a rule makes findings of what `--verify -- COMMAND` sees in the site's module."""

    kind: type[Observation] | str
    """Or its name as `module:Class`, which spares a plain check the import."""
    judge: Callable[[Module, Any], Iterable[Finding]]

    @property
    def observation_type(self) -> type[Observation]:
        return pkgutil.resolve_name(self.kind) if isinstance(self.kind, str) else self.kind


@dataclass(frozen=True)
class Rule:
    code: str
    name: str
    severity: Severity
    page: str
    """The rule's documentation, in Markdown."""
    check: Callable[[Module], Iterable[Finding]] | None = None
    """With its trigger. A rule that only a run or the engine itself reports has neither."""
    trigger: Trigger | None = None
    is_opt_in: bool = False
    observer: Observer | None = None

    @property
    def summary(self) -> str:
        return " ".join(self.page.partition("\n\n")[0].split())


def for_each(
    candidates: Callable[[Module], Iterable[T]],
) -> Callable[[Callable[[Module, T], Iterable[Finding]]], Callable[[Module], Iterator[Finding]]]:
    """Make a check of a judge of one candidate. A candidate that reaches a limit then costs only its own findings."""

    def make(judge: Callable[[Module, T], Iterable[Finding]]) -> Callable[[Module], Iterator[Finding]]:
        def check(module: Module) -> Iterator[Finding]:
            for candidate in candidates(module):
                with module.evaluator().question(candidate):
                    yield from judge(module, candidate)

        check.__module__ = judge.__module__
        return check

    return make


def rule(
    code: str,
    name: str,
    severity: Severity,
    *,
    trigger: Trigger,
    opt_in: bool = False,
    observer: Observer | None = None,
) -> Callable[[Callable[[Module], Iterable[Finding]]], Rule]:
    """Make a function a rule, with its module's docstring as its page."""

    def make(check: Callable[[Module], Iterable[Finding]]) -> Rule:
        return Rule(code, name, severity, _page(check), check, trigger, opt_in, observer)

    return make


def run_rule(
    code: str, name: str, severity: Severity, kind: type[Observation] | str
) -> Callable[[Callable[[Module, Any], Iterable[Finding]]], Rule]:
    """Make `judge(module, observation)` a rule that only `--verify -- COMMAND` reports."""
    return lambda judge: Rule(code, name, severity, _page(judge), observer=Observer(kind, judge))


def _page(function: object) -> str:
    return inspect.cleandoc(sys.modules[function.__module__].__doc__ or "")
