"""Checks for a suppression comment that hides nothing.

## Why it matters

A comment that outlives its finding hides the next mistake on that line, and one with a misspelt code never worked.

## Example

```python
import torch

rows = torch.rand(4)  # torchlint: ignore[TL301]
```

## Use instead

```python
import torch

rows = torch.rand(4)
```

## Details

The rules that a comment names are run to judge it, whether or not they are selected. A bare `# noqa`, and other tools'
codes in one, are left alone, as is a rule that only a run reports. Add `TL002` to a comment's list to keep it.

The fix removes the unused codes, or the directive, and keeps any other words of the comment. It is unsafe for a code
that no installed rule has, since that may be misspelt or belong to a plugin.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchlint.engine.suppression import Directive, names
from torchlint.rule import Fix, Rule, Severity
from torchlint.source.edits import Edit
from torchlint.source.file import Position, SourceFile, Span

RULE = Rule(
    "TL002",
    "unused-suppression",
    Severity.NOTE,
    inspect.cleandoc(__doc__ or ""),
    is_opt_in=True,
)


class Unused(NamedTuple):
    span: Span
    message: str
    fix: Fix


def rules_named(directives: Sequence[Directive], rules: Sequence[Rule]) -> list[Rule]:
    judged = [each for each in directives if _is_judged(each)]
    return [rule for rule in rules if any(each.covers(rule, each.rows[0]) for each in judged)]


def find(
    source: SourceFile, directives: Sequence[Directive], used: dict[Directive, list[Rule]], rules: Sequence[Rule]
) -> Iterator[Unused]:
    """`used` has the rules whose findings each directive hid."""
    keepers = [each for each in directives if each.selectors is not None and each.covers(RULE, each.rows[0])]
    run_only = [rule for rule in rules if rule.observer and not rule.check]
    for directive in filter(_is_judged, directives):
        if any(directive.span.start.row in each.rows or each is directive for each in keepers):
            continue
        selectors, hidden = directive.selectors or (), used.get(directive, [])
        unknown = [each for each in selectors if not any(names(each, rule) for rule in rules)]
        unused = [each for each in selectors if not any(names(each, rule) for rule in (*hidden, *run_only))]
        if directive.form == "noqa":
            unused, unknown = [each for each in unused if each not in unknown], []
        if not unused and (selectors or hidden or directive.form == "noqa"):
            continue
        kept = [each for each in selectors if each not in unused]
        listed = directive.selectors_span
        edit = Edit(listed, ", ".join(kept)) if kept and listed else _removal(source, directive.span)
        quoted = ", ".join(f"`{each}`{' (no such rule)' * (each in unknown)}" for each in unused)
        message = f"suppression of {quoted} hides nothing" if unused else "suppression hides nothing"
        yield Unused(directive.span, message, Fix("Remove the unused suppression", (edit,), is_safe=not unknown))


def _is_judged(directive: Directive) -> bool:
    return directive.form != "noqa" or directive.selectors is not None


def _removal(source: SourceFile, span: Span) -> Edit:
    row, line = span.start.row, source.lines[span.start.row - 1]
    before, after = line[: span.start.column - 1], line[span.end.column - 1 :]
    if words := after.lstrip(" \t-:,;"):
        return Edit(Span(span.start, Position(row, len(line) - len(words) + 1)), "" if words[0] == "#" else "# ")
    end = Position(row, len(line) + 1)
    if before.strip():
        return Edit(Span(Position(row, len(before.rstrip()) + 1), end), "")
    if row > 1:
        return Edit(Span(Position(row - 1, len(source.lines[row - 2]) + 1), end), "")
    return Edit(Span(Position(1, 1), Position(2, 1) if len(source.written_lines(1, 2)) > 1 else end), "")
