"""Waiting for the GPU at a timer's start and stop, on the card that does the work."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import libcst as cst

from torchlint.analysis.scopes import FunctionScope, ModuleScope, Site
from torchlint.analysis.timing import queue
from torchlint.analysis.timing.events import Launch, Wait
from torchlint.analysis.timing.intervals import Form, Interval
from torchlint.analysis.timing.magics import timed_statements
from torchlint.analysis.values import calls, names
from torchlint.analysis.values.frames import Ref
from torchlint.analysis.values.kinds import SOME_CARD, Const, Device, Tensor, Unknown, of_kind
from torchlint.probes import IntervalProbe
from torchlint.repair import layout
from torchlint.rule import Fix
from torchlint.source.edits import Edit, insertion
from torchlint.source.file import Location, Position, Span
from torchlint.source.nodes import path_of


@dataclass
class TimerRepair:
    interval: Interval
    launch: Launch

    @cached_property
    def card(self) -> tuple[str, bool] | None:
        """An expression for the card that holds at both ends of the timer, and whether it may name the CPU."""
        device = self.launch.device
        origin = device.origin
        if origin is not None and self._is_visible(origin):
            values = origin.values
            is_number = not any(isinstance(v, Device) or isinstance(getattr(v, "value", 0), str) for v in values)
            return path_of(origin.node) or "", not is_number and Const(None) not in values and not of_kind(
                values, Unknown
            )
        if device.card is None:
            return None
        if device.card != SOME_CARD:
            return f'"cuda:{device.card}"', False
        operands = calls.arguments_of(self.launch.ref) if isinstance(self.launch.ref.node, cst.Call) else ()
        for operand in operands:
            is_tensor = operand.values and all(isinstance(each, Tensor) and each.is_certain for each in operand.values)
            if is_tensor and self._is_visible(operand):
                return f"{path_of(operand.node)}.device", True
        return None

    def _is_visible(self, ref: Ref) -> bool:
        path, start = path_of(ref.node), self.interval.opening.site
        scope, home = start.frame.scope, ref.frame.scope
        if path is None or home.module is not scope.module or self.interval.form is Form.DECORATOR:
            return False
        root = path.partition(".")[0].partition("[")[0]
        is_local = bool(scope.index.bindings.get(root)) or root in getattr(scope, "parameters", ())
        if home is scope and root in getattr(scope, "parameters", ()):
            return True
        if home is scope and is_local:
            return names.bindings_at(root, start.frame, start.node)[1]
        if isinstance(home, FunctionScope) and isinstance(scope, FunctionScope) and root == home.self_name:
            return home.owner is scope.owner and root == scope.self_name
        is_global = isinstance(home, ModuleScope) or not (
            home.index.bindings.get(root) or root in getattr(home, "parameters", ())
        )
        return is_global and not is_local and bool(scope.module.index.bindings.get(root))

    @cached_property
    def _torch(self) -> tuple[str, list[Edit]]:
        return layout.imported("torch", self.interval.stop.scope)

    @property
    def imports(self) -> list[Edit]:
        return self._torch[1]

    @property
    def call(self) -> str:
        return f"{self._torch[0]}.cuda.synchronize({self.card[0] if self.card else ''})"

    @property
    def condition(self) -> str:
        torch = self._torch[0]
        if self.card and self.card[1]:
            return f'{torch}.device({self.card[0]}).type == "cuda"'
        return f"{torch}.cuda.is_available()"

    def fix(self, *, at_stop: bool = True) -> Fix | None:
        interval = self.interval
        keeps_output = True
        if interval.form is Form.MAGIC:
            edits, keeps_output = self._around_magic()
        elif interval.form in (Form.CALL, Form.DECORATOR):
            edits = self._inside_helper()[: None if at_stop else 1]
        else:
            edits = [] if at_stop and self._starts_after_wait() else [self._before(interval.start)]
            edits += [self._at_stop()] if at_stop else []
        if not edits or None in edits:
            return None
        is_card_known = self.card is not None or self.launch.device.card != SOME_CARD
        return Fix(
            f"wait with `{self.call}`", (*self.imports, *filter(None, edits)), is_safe=is_card_known and keeps_output
        )

    def _before(self, site: Site) -> Edit | None:
        is_in_lambda = isinstance(site.scope.node, cst.Lambda)
        return None if is_in_lambda else layout.guarded_before(site.statement, self.condition, self.call)

    def _at_stop(self) -> Edit | None:
        stop = self.interval.stop
        if self.interval.form is Form.WITH:
            return layout.guarded_at_end(stop.statement, self.condition, self.call)
        launch = self.launch.ref.site
        if launch.scope is stop.scope and launch.statement == stop.statement:
            # The work is launched in the same statement, so the wait has to be part of the read.
            return Edit(stop.span, f"({self.condition} and {self.call}, {stop.text})[1]")
        return self._before(stop)

    def _around_magic(self) -> tuple[list[Edit | None], bool]:
        """A wait after a last expression keeps the cell from showing its value. Nothing can go above `%%time`."""
        site = self.interval.stop
        magic, last = site.timing_magic, timed_statements(site)[-1]
        assert magic is not None
        keeps_output = magic.name == "timeit" or not isinstance(last.node, cst.Expr)
        if magic.is_cell:
            wait = f"if {self.condition}:\n{layout.indentation(site)}{layout.indent_unit(site)}{self.call}"
            row = last.span.end.row
            end = Position(row, len(site.source.lines[row - 1]) + 1)
            return [insertion(end, f"\n{layout.indentation(site)}{wait}")], keeps_output
        if not site.source.written_lines(*[magic.span.start.row] * 2)[0].lstrip().startswith("%"):
            return [], False  # `result = %time ...` would get the wait's value
        edits = [] if self._starts_after_wait() else [self._before(site)]
        return [*edits, insertion(last.span.end, f"; {self.condition} and {self.call}")], keeps_output

    def _inside_helper(self) -> list[Edit | None]:
        """The wait belongs in the helper, if this file holds it; for `timeit`, in the timed lambda."""
        opening, closing = self.interval.opening.ref.site, self.interval.closing.ref.site
        if closing.node is self.interval.stop.node and isinstance(closing.node, cst.Call):
            timed = closing.node.args[0].value if closing.node.args else None
            if not isinstance(timed, cst.Lambda):
                return []
            body = closing.scope.nested[timed]
            span = layout.outer_span(Site(timed.body, body))
            return [insertion(span.start, "("), insertion(span.end, f", {self.condition} and {self.call})")]
        is_here = opening.scope.module is closing.scope.module is self.interval.stop.scope.module
        if not is_here or ((self.card and not self.card[0].startswith('"')) and self.launch.device.card is not None):
            return []
        self.card = self.card if self.card and self.card[0].startswith('"') else None
        return [self._before(opening), self._before(closing)]

    def _starts_after_wait(self) -> bool:
        found = queue.backlog(self.interval.opening, lambda _: True, self.interval.terms)
        is_explicit = all(isinstance(each, Wait) and each.is_explicit for _, each in found.barriers)
        is_right_card = not self.launch.device.card or self.launch.device.card == SOME_CARD
        return bool(found.barriers) and is_explicit and is_right_card and not found.launches

    def probe(self, *, inherited: bool = False) -> IntervalProbe:
        interval = self.interval
        card = self.card[0] if self.card else None
        opening, closing = interval.opening.ref.site, interval.closing.ref.site
        if magic := interval.stop.timing_magic:
            timed = timed_statements(interval.stop)
            end = (
                Position(magic.span.start.row, magic.span.start.column + len("pass"))
                if magic.is_cell
                else timed[0].span.start
            )
            body = Span(timed[0].span.start, timed[-1].span.end)
            path = opening.source.path
            return IntervalProbe("magic", Location(path, Span(magic.span.start, end)), Location(path, body), card)
        start, stop = interval.start.location, interval.stop.location
        queued = self.launch.ref.site.location if inherited else None
        if interval.form is Form.CALL and closing != interval.stop:
            return IntervalProbe("call", opening.location, closing.location, None, inherited, stop, queued)
        return IntervalProbe(interval.form.name.lower(), start, stop, card, inherited, queued=queued)
