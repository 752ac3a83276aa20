"""The rules that are installed, and choosing among them."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import entry_points

from torchlint.engine import unused_suppression
from torchlint.errors import UsageError, nearest
from torchlint.rule import Rule, Severity

UNREADABLE_FILE = Rule(
    "TL001",
    "unreadable-file",
    Severity.ERROR,
    "Reports a file that can't be read or parsed.\n\n"
    "The message names the cause. The other files are still checked, and names imported from this one are unknown.\n"
    "A notebook's cell or a function's body that can't be parsed is reported by itself, and the rest is checked.\n"
    "`# torchlint: ignore-file` silences a file that is readable but isn't Python 3.",
)


@cache
def installed_rules() -> tuple[Rule, ...]:
    found = {rule.code: rule for rule in (UNREADABLE_FILE, unused_suppression.RULE)}
    references = dict.fromkeys(each.value for each in entry_points(group="torchlint.rules"))
    if not references:
        raise UsageError("no rules are installed; install torchlint with pip rather than running it from its folder")
    for reference in references:
        try:
            rules = list(_rules_in(pkgutil.resolve_name(reference)))
        except Exception as error:
            raise UsageError(f"can't load the rules in `{reference}`: {error!r}") from error
        for rule in rules:
            if found.setdefault(rule.code, rule) is not rule:
                raise UsageError(f"`{found[rule.code].name}` and `{rule.name}` both have the code {rule.code}")
    return tuple(sorted(found.values(), key=lambda rule: rule.code))


def _rules_in(loaded: object) -> Iterator[Rule]:
    """An entry point names a rule, a module of rules, or a package of such modules."""
    if isinstance(loaded, Rule):
        yield loaded
        return
    yield from (value for value in vars(loaded).values() if isinstance(value, Rule))
    for child in pkgutil.iter_modules(getattr(loaded, "__path__", ())):
        yield from _rules_in(importlib.import_module(f"{vars(loaded)['__name__']}.{child.name}"))


def matching(selector: str) -> list[Rule]:
    """The rules that a code, a prefix, a name or `ALL` stands for."""
    rules = installed_rules()
    wanted = selector.strip()
    found = [r for r in rules if wanted.upper() == "ALL" or r.code.startswith(wanted.upper()) or r.name == wanted]
    if not found or not wanted:
        known = [each for rule in rules for each in (rule.code, rule.name)]
        meant = nearest(wanted.upper() if wanted[-1:].isdigit() else wanted, known, 0.5)
        hint = f"did you mean `{meant}`?" if meant else "`--list-rules` shows them all"
        raise UsageError(f"no rule matches `{selector}`; {hint}")
    return found


def codes_for(selectors: Iterable[str]) -> frozenset[str]:
    return frozenset(rule.code for selector in selectors for rule in matching(selector))


def default_codes() -> frozenset[str]:
    return frozenset(rule.code for rule in installed_rules() if not rule.is_opt_in)
