"""Giving a loader workers, and running through it as it should be."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.loading.iteration import Restart
from torchlint.analysis.loading.loaders import Loader
from torchlint.analysis.loading.samplers import StuckSampler
from torchlint.analysis.repetition import is_rebound_in
from torchlint.analysis.scopes import Site
from torchlint.analysis.values import names
from torchlint.probes import StepProbe
from torchlint.repair import layout
from torchlint.rule import Fix
from torchlint.source.edits import Edit
from torchlint.source.nodes import keyword_argument, last_name, literal, path_of, statements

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


def pin_memory(loader: Loader) -> Fix | None:
    """Unsafe: pinning takes page-locked memory and a thread, and doesn't always repay them."""
    call = cst.ensure_type(loader.site.node, cst.Call)
    if loader.option("pin_memory") and not keyword_argument(call, "pin_memory"):
        return None
    edits = layout.with_keywords(loader.site, {"pin_memory": "True"})
    return layout.fix_of("pass `pin_memory=True`", edits, loader.site, is_safe=False)


def _endless(loader: Site, itertools: str) -> str:
    return f"{itertools}.chain.from_iterable({itertools}.repeat({loader.text}))"


def restarted_each_epoch(cycle: Site, loader: Site) -> Fix | None:
    """Unsafe: later epochs then get other batches, which is the point."""
    itertools, imports = layout.imported("itertools", cycle.scope)
    edit = Edit(cycle.span, _endless(loader, itertools))
    return layout.fix_of("run through the loader again for each epoch", [*imports, edit], cycle, is_safe=False)


def one_iterator(restart: Restart) -> tuple[Fix | None, StepProbe]:
    """Unsafe: the steps then get successive batches, rather than each epoch's first."""
    draw, loader, loop = restart.draw.site, restart.loader.site, restart.repetition.loop
    if restart.draw.node not in draw.scope.ancestors(loader.node):
        return None, StepProbe(
            ((draw.at(restart.opening.node).location, "_0"),), _endless(loader, "__import__('itertools')")
        )
    probe = StepProbe(((draw.location, "next(_0)"),), _endless(loader, "__import__('itertools')"))
    if loop is None or loop.frame is not restart.draw.frame or is_rebound_in(restart.loader, loop.node):
        return None, probe
    itertools, imports = layout.imported("itertools", draw.scope)
    name = layout.unused_name(f"{last_name(loader.node)}_batches", draw)
    edits = [
        layout.lines_before(loop.site, f"{name} = {_endless(loader, itertools)}"),
        Edit(draw.span, f"next({name})"),
    ]
    return layout.fix_of("keep one iterator", [*imports, *edits], draw, is_safe=False), probe


def set_epoch(stuck: StuckSampler) -> Fix | None:
    """Unsafe: it changes the order of the data. It needs a counted loop, and a variable that is always the sampler."""
    loop = stuck.epochs.node
    if not isinstance(loop, cst.For) or not isinstance(loop.target, cst.Name) or "range" not in last_name(loop.iter):
        return None
    made, scope = stuck.sampler, stuck.epochs.frame.scope
    assignment = made.frame.scope.index.parents.get(made.node)
    name = path_of(assignment.targets[0].target) if isinstance(assignment, cst.Assign) else None
    if name is None or made.frame.scope is not scope:
        return None
    bindings, is_bound = names.bindings_at(name, stuck.epochs.frame, loop)
    if not is_bound or [each.source for each in bindings] != [made.node]:
        return None
    edit = layout.lines_before(Site(statements(loop.body)[0], scope), f"{name}.set_epoch({loop.target.value})")
    return layout.fix_of("call `set_epoch`", [edit], made.site, is_safe=False)
