"""A notebook's `%time`, `%%time` and `%timeit`, each of which the source layer leaves as a `pass` before its code."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.analysis.execution.timeline import Step
from torchlint.analysis.semantic.scopes import Site
from torchlint.analysis.timing.intervals import Interval
from torchlint.analysis.timing.readings import ClockTimeline
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.source.nodes import statements


class _MagicTimeline(ClockTimeline):
    def __init__(self, frame: Frame) -> None:
        self.timed: list[tuple[Step, Step]] = []
        super().__init__(frame)

    def block(self, ref: Ref) -> None:
        starting: dict[cst.CSTNode, list[tuple[Ref, cst.CSTNode]]] = {}
        ending: dict[cst.CSTNode, list[Step]] = {}
        for node in statements(ref.node):
            if not self._tips:
                return
            for magic, last in starting.pop(node, ()):
                ending.setdefault(last, []).append(self.add(magic))
            self._statement(ref.at(node))
            if ref.frame is self.frame and (timed := timed_statements(ref.site.at(node))):
                starting.setdefault(timed[0].node, []).append((ref.at(node), timed[-1].node))
            self.timed += [(opening, self.add(opening.ref)) for opening in ending.pop(node, ())]


def timed_statements(site: Site) -> list[Site]:
    """Empty unless `site` is a timing magic."""
    magic = site.timing_magic
    if magic is None:
        return []
    line, block = list(site.scope.ancestors(site.node))[:2]
    body = statements(block) if magic.is_cell else getattr(line, "body", ())
    following = map(site.at, body[body.index(site.node) + 1 :])
    first_row = magic.span.start.row + magic.is_cell  # what follows `%%timeit` in its line is set-up
    return [each for each in following if first_row <= each.span.start.row <= magic.last_row]


def under_magics(frame: Frame) -> Iterator[Interval]:
    timeline = _MagicTimeline(frame)
    timeline.build()
    return (Interval(timeline, opening, closing, [opening.ref]) for opening, closing in timeline.timed)
