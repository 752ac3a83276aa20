"""Giving a loader workers, and running through it as it should be."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.execution.repetition import is_rebound_in
from torchlint.analysis.loading.epochs import StuckSampler
from torchlint.analysis.loading.iteration import Restart
from torchlint.analysis.loading.loaders import Loader
from torchlint.analysis.semantic.reaching import surely_reaching
from torchlint.analysis.semantic.scopes import Site
from torchlint.analysis.values import calls
from torchlint.libraries.registry import known
from torchlint.repair import imports, layout, names
from torchlint.rule import Fix
from torchlint.source.edits import Edit
from torchlint.source.nodes import keyword_argument, last_name, literal, path_of, statements

SUGGESTED_WORKERS = 4
_ENDLESS_NAME = "repeat_epochs"
_ENDLESS = f'''def {_ENDLESS_NAME}(loader):
    """Yield the loader's batches, one fresh epoch after another."""
    has_batches = True
    while has_batches:
        has_batches = False
        for batch in loader:
            has_batches = True
            yield batch
'''


def add_workers(loader: Loader, count: int = SUGGESTED_WORKERS, *, written: int = 0) -> Fix | None:
    """Unsafe: where workers are spawned, they need a main guard and a dataset that can be pickled."""
    taking, given = loader.built.call if loader.built else loader.call, loader.option("num_workers")
    if taking is None or taking.site.source is not loader.site.source or not isinstance(call := taking.node, cst.Call):
        return None
    site, title = taking.site, f"pass `{loader.worker_option}={count}`"
    if given is None:
        is_direct = not calls.entered(taking) and not known.instantiators.has_any(calls.library_names(taking))
        edits = layout.with_keywords(site, {loader.worker_option: str(count)}) if is_direct else []
        return Fix(title, tuple(edits), is_safe=False) if edits else None
    if setting := loader.worker_setting:
        origin = setting.origin.site
        default = keyword_argument(origin.node, "default") if isinstance(origin.node, cst.Call) else None
        number = origin.at(default.value) if default else origin
    else:
        number = given.site if any(arg.value is given.node for arg in call.args) else site
    if literal(number.node) != written or number.source is not site.source:
        return None
    return Fix(title, (Edit(number.span, str(count)),), is_safe=False)


def _is_direct(loader: Loader) -> bool:
    """As against a subclass with a constructor of its own, which may not take the keyword."""
    return not calls.entered(loader.call)


def pin_memory(loader: Loader) -> Fix | None:
    """Unsafe: pinning takes page-locked memory and a thread, and doesn't always repay them."""
    return _switched_on(loader, "pin_memory")


def keep_workers(loader: Loader) -> Fix | None:
    """Unsafe: they keep their copy of the dataset. torch refuses it without workers, so the count must be a number."""
    count = loader.option("num_workers")
    return _switched_on(loader, "persistent_workers") if count and literal(count.node) else None


def _switched_on(loader: Loader, option: str) -> Fix | None:
    if loader.built or not isinstance(call := loader.site.node, cst.Call):
        return None
    if not keyword_argument(call, option) and (loader.option(option) or not _is_direct(loader)):
        return None
    edits = layout.with_keywords(loader.site, {option: "True"})
    return layout.fix_of(f"pass `{option}=True`", edits, loader.site, is_safe=False)


def _endless(at: Site) -> tuple[str, list[Edit]] | None:
    """The name of a generator that starts a loader again and again, and its definition if the file lacks it."""
    module, code = at.scope.module, _ENDLESS.replace("    ", layout.indent_unit(at))
    found = names.resolve(_ENDLESS_NAME, at)
    if found.owner is None:
        definition = imports.definition_above(at, code)
        return (_ENDLESS_NAME, [definition]) if definition else None
    is_ours = found.owner is module and found.is_sure and len(found.bindings) == 1 and code in at.source.text
    return (_ENDLESS_NAME, []) if is_ours else None


def restarted_each_epoch(cycle: Site) -> Fix | None:
    """Unsafe: later epochs then get other batches, which is the point."""
    if (endless := _endless(cycle)) is None:
        return None
    function = cycle.at(cst.ensure_type(cycle.node, cst.Call).func)
    edits = [*imports.without_import(function), *endless[1], Edit(function.span, endless[0])]
    return layout.fix_of("run through the loader again for each epoch", edits, cycle, is_safe=False)


def one_iterator(restart: Restart) -> Fix | None:
    """Unsafe: the steps then get successive batches, rather than each epoch's first."""
    draw, loader, loop = restart.draw.site, restart.loader.site, restart.repetition.loop
    if restart.draw.node not in draw.scope.ancestors(loader.node):
        return None
    if loop is None or loop.frame is not restart.draw.frame or not names.is_bound_at(loader, loop.site):
        return None
    if (endless := _endless(draw)) is None or is_rebound_in(restart.loader, loop.node):
        return None
    name = names.unused(f"{last_name(loader.node)}_batches", draw)
    edits = [layout.lines_before(loop.site, f"{name} = {endless[0]}({loader.text})"), Edit(draw.span, f"next({name})")]
    return layout.fix_of("keep one iterator", [*endless[1], *edits], draw, is_safe=False)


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
    bindings, is_bound = surely_reaching(scope.index, name, statements(loop.body)[0])
    if not is_bound or [each.source for each in bindings] != [made.node]:
        return None
    edit = layout.lines_before(Site(statements(loop.body)[0], scope), f"{name}.set_epoch({loop.target.value})")
    return layout.fix_of("call `set_epoch`", [edit], made.site, is_safe=False)
