"""Making the uploads that a run has named pinned and non-blocking."""

from __future__ import annotations

from collections import Counter

import libcst as cst

from torchlint.analysis.loading.observed import loader_on
from torchlint.analysis.module import Module
from torchlint.analysis.running import calls_on
from torchlint.analysis.semantic.scopes import Site
from torchlint.costs import BlockingUpload
from torchlint.repair import layout
from torchlint.repair.loaders import pin_memory
from torchlint.rule import Fix

MOVES = ("to", "cuda")


def without_blocking(module: Module, seen: BlockingUpload) -> Fix | None:
    """Only where one file's edits do all that was tried."""
    loader = loader_on(module, seen.loader) if seen.loader and seen.loader.path == seen.site.path else None
    pinning, counts = pin_memory(loader) if loader else None, Counter(seen.calls)
    if not (pinning or seen.is_pinned) or (seen.is_in_library and seen.is_blocking):
        return None
    moves = [calls_on(module.file.project, row, MOVES) for row in counts]
    # Another call on such a line may be of a method that lacks the option, or a download that would be read too early.
    if [len(each) for each in moves] != list(counts.values()) or any(row.path != seen.site.path for row in counts):
        return None
    calls = [call for each in moves for call in each]
    if not all(map(_takes_keyword, calls)):
        return None
    edits = [edit for each in calls for edit in layout.with_keywords(each, {"non_blocking": "True"})]
    titles = ([pinning.title] if pinning else []) + ["upload with `non_blocking=True`"] * bool(edits)
    edits += pinning.edits if pinning else ()
    return Fix(", and ".join(titles), tuple(edits), is_safe=False) if edits else None


def _takes_keyword(site: Site) -> bool:
    """Not a call that may have the option among its other arguments."""
    arguments = cst.ensure_type(site.node, cst.Call).args
    return not any(each.star for each in arguments) and sum(each.keyword is None for each in arguments) <= 1
