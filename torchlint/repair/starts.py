"""Starting a timer again, warming a model up before it, and making CUDA events readable."""

from __future__ import annotations

from collections.abc import Sequence

import libcst as cst

from torchlint.analysis.execution.events import Launch
from torchlint.analysis.execution.repetition import is_rebound_in, is_within
from torchlint.analysis.semantic.scopes import Site
from torchlint.analysis.timing.cuda_events import EventTimer
from torchlint.analysis.timing.intervals import Form, Interval
from torchlint.analysis.values.frames import Ref
from torchlint.libraries.tensors import MODES
from torchlint.repair import effects, layout, names
from torchlint.repair.wait_helpers import WaitHelpers
from torchlint.repair.waits import wait_at
from torchlint.rule import Fix
from torchlint.source.edits import Edit, insertion
from torchlint.source.nodes import last_name, literal, path_of, statements, walk, words_in


def _restart(start: Site, loop: Ref) -> Edit | None:
    """The starting statement once more, as the loop's last."""
    statement, body = start.statement, loop.node.body  # type: ignore[attr-defined]
    is_plain = isinstance(statement.node, (cst.Assign, cst.Expr)) and statement.node.value is start.node
    if not is_plain or "\n" in statement.text or any(type(each) is cst.Continue for each in walk(body)):
        return None
    last = loop.site.at(statements(body)[-1])
    if (
        start.scope is not loop.frame.scope
        or not names.is_bound_at(start, last)
        or is_rebound_in(loop.at(start.node), body)
    ):
        return None
    return layout.line_after(last, statement.text)


def restarted(start: Site, loop: Ref) -> Fix | None:
    """Unsafe: only the author knows whether the figure should hold the whole iteration."""
    return layout.fix_of(
        "start the timer again at the end of each iteration", [_restart(start, loop)], start, is_safe=False
    )


def warmed_up(interval: Interval, launch: Launch) -> Fix | None:
    """Unsafe: the model runs once more, which matters if it keeps state."""
    call, start = launch.ref, interval.start.statement
    if interval.form is not Form.READS or call.frame.scope is not start.scope or "\n" in call.site.text:
        return None
    first = start.at(interval.opening.loops[0].ref.node) if interval.opening.loops else start
    managers = (above for above in call.frame.scope.ancestors(call.node) if isinstance(above, cst.With))
    items = [item.item for each in managers if not is_within(call.at(first.node), each) for item in each.items]
    if not all(last_name(item) in MODES for item in items):
        return None
    wait, unit = wait_at(first, launch), layout.indent_unit(first)
    if wait is None or not all(names.is_bound_at(call.site.at(each), first) for each in (call.node, *items)):
        return None
    wait = WaitHelpers().shortened(wait, first)
    modes = ", ".join(call.site.at(item).text for item in reversed(items))
    lines = [f"with {modes}:", f"{unit}{call.site.text}  # warm-up"] if modes else [f"{call.site.text}  # warm-up"]
    edit = layout.lines_before(first, *lines, *wait.lines(unit))
    return layout.fix_of("call the model once before timing it", [*wait.imports, edit], start, is_safe=False)


def readable_events(timer: EventTimer) -> Fix | None:
    read = timer.read.site
    if any(each.site.source is not read.source for each in timer.untimed_events):
        return None
    if timer.is_swapped and not timer.untimed_events:
        one, other = timer.start.site, timer.end.site
        return layout.fix_of(
            "swap the events", [Edit(one.span, other.text), Edit(other.span, one.text)], read, is_safe=False
        )
    edits: list[Edit | None] = [edit for each in timer.untimed_events for edit in _with_timing(each.site)]
    if timer.is_read_early:
        edits += _wait_for(timer)
    loop, start = timer.outrun_loop, timer.start_record
    if loop and start:  # or the figure that no longer raises would be wrong
        edits.append(_restart(start.site, loop))
    # A flag that was there is replaced, and the end event is read once more.
    touched = [argument for each in timer.untimed_events for argument in effects.written_arguments(each)]
    is_safe = loop is None and effects.are_inert([*touched, *[timer.start, timer.end] * timer.is_read_early])
    return layout.fix_of("time the events, and wait for the second", edits, read, is_safe=is_safe)


def _with_timing(event: Site) -> Sequence[Edit | None]:
    arguments = cst.ensure_type(event.node, cst.Call).args
    if len(arguments) > 2 or any(each.keyword and each.keyword.value == "interprocess" for each in arguments):
        return [None]  # an event that is shared between processes can't keep time
    if arguments and arguments[0].keyword is None and type(literal(arguments[0].value)) is bool:
        return [Edit(event.at(arguments[0].value).span, "True")]
    return layout.with_keywords(event, {"enable_timing": "True"})


def _wait_for(timer: EventTimer) -> list[Edit | None]:
    read, end = timer.read.site, timer.end.site
    if path_of(end.node) is None and not (isinstance(end.node, cst.Subscript) and len(words_in(end.node)) <= 3):
        return [None]
    wait = f"{end.text}.synchronize()"
    is_local = any(
        isinstance(each, (cst.BaseComp, cst.IfExp, cst.BooleanOperation)) for each in read.scope.ancestors(read.node)
    )
    is_local |= isinstance(read.scope.node, cst.Lambda) or isinstance(read.statement.node, cst.While)
    above = None if is_local else layout.lines_before(read.statement, wait)
    return [above] if above else [insertion(read.span.start, f"({wait} or "), insertion(read.span.end, ")")]
