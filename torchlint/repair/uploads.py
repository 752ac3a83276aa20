"""Making the uploads that a run has named pinned and non-blocking."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.module import Module
from torchlint.analysis.running import calls_on
from torchlint.analysis.semantic.scopes import Site
from torchlint.costs import BlockingUpload
from torchlint.repair import layout
from torchlint.repair.loaders import loader_on, pin_memory
from torchlint.rule import Fix
from torchlint.source.nodes import keyword_argument, literal

MOVES = ("to", "cuda")


def without_blocking(module: Module, seen: BlockingUpload) -> Fix | None:
    """Only where one file's edits do all that was tried."""
    rows = [] if seen.is_in_library else [seen.site, *seen.others]
    loader = loader_on(module, seen.loader) if seen.loader and seen.loader.path == seen.site.path else None
    pinning = pin_memory(loader) if loader else None
    moves = [[each for each in calls_on(module.file.project, row, MOVES) if _may_upload(each)] for row in rows]
    if not (pinning or seen.is_pinned) or not all(moves) or any(each.path != seen.site.path for each in rows):
        return None
    calls = [call for each in moves for call in each]
    edits = [edit for each in calls for edit in layout.with_keywords(each, {"non_blocking": "True"})]
    titles = ([pinning.title] if pinning else []) + ["upload with `non_blocking=True`"] * bool(edits)
    edits += pinning.edits if pinning else ()
    return Fix(", and ".join(titles), tuple(edits), is_safe=False) if edits else None


def _may_upload(site: Site) -> bool:
    """Not a download, which would then be read too early, and not a call that may have the option already."""
    call = cst.ensure_type(site.node, cst.Call)
    plain = [each for each in call.args if each.keyword is None]
    is_open = any(each.star for each in call.args) or len(plain) > 1 or keyword_argument(call, "non_blocking")
    return (
        isinstance(call.func, cst.Attribute)
        and not is_open
        and not any(literal(each.value) == "cpu" for each in call.args)
    )
