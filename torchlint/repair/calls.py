"""Editing a method call, and spelling an expression before and after its edits."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.semantic.scopes import Site
from torchlint.analysis.transfers.links import Link
from torchlint.repair import layout
from torchlint.source.edits import Edit, Rewrite, apply_within
from torchlint.source.file import Span


def rewrite_of(site: Site, operands: list[Site], edits: list[Edit]) -> Rewrite:
    named = [Edit(layout.outer_span(each), f"_{number}") for number, each in enumerate(operands)]
    kept = [each for each in named if each.span not in {edit.span for edit in edits}]
    written, corrected = (apply_within(site.source, site.span, each) for each in (named, kept + edits))
    return Rewrite(site.location, tuple(each.text for each in operands), written, corrected)


def method_span(call: Site) -> Span:
    """From a method call's dot to its end."""
    method = cst.ensure_type(cst.ensure_type(call.node, cst.Call).func, cst.Attribute)
    return Span(call.at(method.dot).span.start, call.span.end)


def without_method(call: Site) -> Edit:
    """Remove a method call, and the line break before its dot unless a comment stands there."""
    method = cst.ensure_type(cst.ensure_type(call.node, cst.Call).func, cst.Attribute)
    narrow = method_span(call)
    wide = Span(layout.outer_span(call.at(method.value)).end, narrow.end)
    return Edit(narrow if "#" in call.source.excerpt(wide) else wide, "")


def tail_text(link: Link) -> str:
    return link.call.site.source.excerpt(method_span(link.call.site))
