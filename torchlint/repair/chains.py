"""Merging two conversions into one. The fix and its probe are made from the same text."""

from __future__ import annotations

from dataclasses import dataclass

import libcst as cst

from torchlint.analysis.chains import Chain, Link, Shape
from torchlint.knowledge.tensors import RANDOM_FACTORIES
from torchlint.probes import ExpressionProbe
from torchlint.repair import layout
from torchlint.rule import Fix
from torchlint.source.edits import Edit, apply_within
from torchlint.source.file import Span
from torchlint.source.nodes import code_of, path_of, walk, words_in

_EXACT_FACTORIES = frozenset({"zeros", "ones", "empty", "eye"})


@dataclass
class ChainRepair:
    chain: Chain

    @property
    def merged(self) -> str:
        """The one call, from its dot on; for a fresh tensor, the keywords that its factory needs."""
        chain = self.chain
        if chain.shape is Shape.REPEATED:
            return _tail_text(chain.first if self._repeats_text else chain.second)
        device, dtype = chain.move.device_text, chain.cast.dtype_text
        if chain.shape is Shape.FRESH:
            return f"device={device}, dtype={dtype}"
        given = chain.move.asks.non_blocking
        non_blocking = code_of(given.node) if given else None
        if chain.shape is Shape.UPLOAD_THEN_CAST and chain.move.asks.is_blocking:
            non_blocking = "True"
        return f".to({device}, {dtype}{f', non_blocking={non_blocking}' if non_blocking else ''})"

    @property
    def _repeats_text(self) -> bool:
        """If the two name the device differently, the later one decides where the tensor ends up."""
        first, second = self.chain.first, self.chain.second
        return not second.asks.device or first.device_text == second.device_text or first.asks.dtype is not None

    @property
    def is_safe(self) -> bool:
        chain = self.chain
        if chain.shape is Shape.FRESH:
            return chain.factory in _EXACT_FACTORIES
        if chain.shape is Shape.CAST_THEN_UPLOAD:
            return chain.starts_on_host and chain.move.asks.is_blocking
        if chain.shape is Shape.UPLOAD_THEN_CAST:
            given = chain.move.asks.non_blocking
            return given is not None and given.constant is True
        return chain.shape is Shape.DOWNLOAD_THEN_CAST or self._repeats_text or chain.first.asks.dtype is None

    @property
    def removes_a_wait(self) -> bool:
        return self.chain.shape in (Shape.UPLOAD_THEN_CAST, Shape.FRESH) and self.chain.move.asks.is_blocking

    @property
    def _is_mergeable(self) -> bool:
        """The second call's arguments must mean the same when they are evaluated with the first's."""
        chain = self.chain
        if chain.move.asks.device_argument and "cuda" in words_in(chain.move.node.func)[:1]:
            numbered = chain.move.asks.device_argument.constant
            if numbered is None:
                return False  # `.cuda(None)` moves, and `.to(None)` doesn't
        target = path_of(chain.second.receiver.node) if chain.spans_statements else None
        return not target or not any(path_of(node) == target for arg in chain.second.node.args for node in walk(arg))

    def _first_edits(self) -> list[Edit]:
        chain = self.chain
        if chain.shape is not Shape.FRESH:
            return [Edit(_tail(chain.first), self.merged)]
        keywords = {"device": chain.move.device_text, "dtype": chain.cast.dtype_text}
        return [*layout.with_keywords(chain.first.receiver.site, keywords), _removal(chain.first)]

    def fix(self) -> Fix | None:
        chain = self.chain
        second = layout.without_statement(chain.site) if chain.spans_statements else _removal(chain.second)
        if second is None or not self._is_mergeable:
            return None
        edits = (*self._first_edits(), second)
        if any("#" in chain.site.source.excerpt(edit.span) for edit in edits):
            return None
        return Fix("merge the two calls", edits, is_safe=self.is_safe)

    def probe(self) -> ExpressionProbe | None:
        chain = self.chain
        if not self._is_mergeable:
            return None
        first = chain.first.call.site
        if chain.shape is Shape.FRESH:
            operands = [first.at(arg.value) for arg in cst.ensure_type(chain.first.receiver.node, cst.Call).args]
        else:
            operands = [chain.first.receiver.site]
        named = [Edit(layout.outer_span(site), f"_{number}") for number, site in enumerate(operands)]
        source, span = first.source, first.span
        written = apply_within(source, span, named) + _tail_text(chain.second)
        fixed = self._first_edits()
        corrected = apply_within(
            source, span, [each for each in named if each.span not in {e.span for e in fixed}] + fixed
        )
        replaced = first if chain.spans_statements else chain.second.call.site
        is_random = chain.shape is Shape.FRESH and chain.factory in RANDOM_FACTORIES | {"empty"}
        return ExpressionProbe(replaced.location, tuple(site.text for site in operands), written, corrected, is_random)


def _tail(link: Link) -> Span:
    site = link.call.site
    dot = site.at(cst.ensure_type(link.node.func, cst.Attribute).dot).span.start
    return Span(dot, site.span.end)


def _tail_text(link: Link) -> str:
    return link.call.site.source.excerpt(_tail(link))


def _removal(link: Link) -> Edit:
    """Remove a call, and the line break before its dot unless a comment stands there."""
    tail = _tail(link)
    wide = Span(layout.outer_span(link.receiver.site).end, tail.end)
    return Edit(tail if "#" in link.call.site.source.excerpt(wide) else wide, "")
