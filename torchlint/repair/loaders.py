"""Giving a loader workers."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.loading.loaders import Loader
from torchlint.repair import layout
from torchlint.rule import Fix
from torchlint.source.edits import Edit
from torchlint.source.nodes import keyword_argument, literal

SUGGESTED_WORKERS = 4


def add_workers(loader: Loader) -> Fix | None:
    """Unsafe: where workers are spawned, they need a main guard and a dataset that can be pickled."""
    site, given = loader.site, loader.option("num_workers")
    call = cst.ensure_type(site.node, cst.Call)
    title = f"pass `num_workers={SUGGESTED_WORKERS}`"
    if given is None:
        is_direct = loader.arguments.first is not None and loader.arguments.first.frame is loader.call.frame
        edits = layout.with_keywords(site, {"num_workers": str(SUGGESTED_WORKERS)}) if is_direct else []
        return Fix(title, tuple(edits), is_safe=False) if edits else None
    if setting := loader.worker_setting:
        origin = setting.origin.site
        default = keyword_argument(origin.node, "default") if isinstance(origin.node, cst.Call) else None
        zero = origin.at(default.value) if default else origin
    else:
        zero = given.site if any(arg.value is given.node for arg in call.args) else site
    if literal(zero.node) != 0 or zero.source is not site.source:
        return None
    return Fix(title, (Edit(zero.span, str(SUGGESTED_WORKERS)),), is_safe=False)
