"""Where a file makes loaders: by calling a loader's class, through a library, or by describing one."""

from __future__ import annotations

import re
from collections.abc import Iterator

import libcst as cst

from torchlint.analysis import triggers
from torchlint.analysis.loading import builders
from torchlint.analysis.loading.loaders import Loader, loader_of
from torchlint.analysis.semantic.scopes import ModuleScope
from torchlint.analysis.semantic.unused import is_never_inherited
from torchlint.analysis.values import callers, calls, classes, conditions, library, screens
from torchlint.analysis.values.frames import Arguments, Evaluator, Frame, Ref
from torchlint.analysis.values.kinds import Class, Instance, Symbol, Value, of_kind
from torchlint.libraries.library import role_of
from torchlint.libraries.registry import known
from torchlint.source.nodes import keyword_argument, last_name, words_in

_ALIAS = re.compile(r"(\w+) *= *[^\n=]*Loader\b(?!\()")
_SUBCLASS = re.compile(r"class (\w+)\([\w., ]*Loader")


def find_loaders(module: ModuleScope, evaluator: Evaluator) -> Iterator[Loader]:
    """A loader made in a function appears once for each caller."""
    text = module.file.source.code
    aliases = {each.alias for each in module.file.outline.imports if "Loader" in (each.name or "")}
    aliases |= module.file.spellings(module.file.project.vocabulary.loader_classes)
    aliases |= {
        name
        for line in text.split("\n")
        if "Loader" in line
        for each in (_ALIAS, _SUBCLASS)
        for name in each.findall(line)
    }
    building = {words[0] for words in triggers.loader_words() if all(word in text for word in words)}
    building |= {
        each.alias for each in module.file.outline.imports if any(word in (each.name or "") for word in building)
    }
    named = re.compile("|".join(["Loader", *building, *(rf"\b{re.escape(alias)}\b" for alias in sorted(aliases))]))
    for scope in module.search(
        lambda text: any(word in text for word in ("Loader", "collate_fn", "num_workers", *building, *aliases))
    ):
        found = [
            c for c in scope.index.calls if named.search(_spelling(c, module)) or keyword_argument(c, "collate_fn")
        ]
        yield from _described(evaluator.frame(scope))
        assigned = [path for path in scope.index.bindings if path.endswith(".collate_fn") and path != "self.collate_fn"]
        contexts: list[Frame] = []
        with evaluator.question(scope):
            found = [each for each in found if not _makes_something_else(Ref(each, evaluator.frame(scope)))]
            contexts = callers.contexts(scope, evaluator) if found or assigned else []
        for frame in contexts:
            for call in (Ref(each, frame) for each in found):
                with evaluator.question(call):
                    yield from _made_by(call)
            for binding in (each for path in assigned for each in scope.index.bindings[path]):
                with evaluator.question(scope):
                    yield from _with_collate_assigned(Ref(binding.statement, frame))


def _spelling(call: cst.Call, module: ModuleScope) -> str:
    """With what is wrapped in `LazyCall(DataLoader)(...)`."""
    return (
        " ".join(words_in(call.func))
        if type(call.func) is cst.Call
        else f"{last_name(call.func)} {module.imported_name(call.func)}"
    )


def _makes_something_else(call: Ref) -> bool:
    """A class with a name like a loader's or a trainer's, which spares the search for the function's callers."""
    node, project = cst.ensure_type(call.node, cst.Call), call.evaluator.project
    may_collate = any(arg.star == "**" for arg in node.args) or keyword_argument(node, "collate_fn")
    if (
        not project.use_triggers
        or project.taught.any_loader
        or may_collate
        or not screens.is_a_global(call.at(node.func))
    ):
        return False

    def is_another(callee: Value) -> bool:
        if isinstance(callee, Symbol) and library.may_hand_back(callee.name):
            return False
        names = classes.library_bases(callee) if isinstance(callee, Class) else [getattr(callee, "name", "")]
        is_one = any(each in known.any_loader or role_of(each, known.loader_builders) for each in names)
        return isinstance(callee, (Class, Symbol)) and not is_one

    return all(map(is_another, call.at(node.func).values))


def _described(frame: Frame) -> Iterator[Loader]:
    if not triggers.describes_loaders(frame.scope.code) or is_never_inherited(frame.scope.module):
        return
    for node in frame.scope.index.order:
        if type(node) is cst.Dict or (type(node) is cst.Call and last_name(node.func) == "dict"):
            with frame.evaluator.question(Ref(node, frame)):
                yield from builders.described_by(Ref(node, frame))


def _made_by(call: Ref) -> Iterator[Loader]:
    if not conditions.is_live(call):
        return
    made = [loader for value in call.values if (loader := loader_of(value)) and loader.call.node is call.node]
    arguments = calls.arguments_of(call)
    made += [loader for value in call.values if (loader := builders.built_by(value, call))]
    if made:
        yield from made
    elif calls.is_one_of(call, call.evaluator.project.taught.any_loader):
        yield Loader(call, arguments, "torch.utils.data.DataLoader")
    elif arguments.get("collate_fn") and _is_some_loader(call) and not calls.entered(call):
        yield Loader(call, arguments, None)


def _is_some_loader(call: Ref) -> bool:
    """Another library's loader, or the base of a subclass that may be constructed out of sight."""
    owner = getattr(call.frame.scope, "owner", None)
    is_base = last_name(call.node) == "__init__" and owner is not None
    names = [base.value for base in owner.node.bases] if is_base and owner else [call.node]
    return any("loader" in call.frame.scope.module.imported_name(each).lower() for each in names)


def _with_collate_assigned(statement: Ref) -> Iterator[Loader]:
    node = statement.node
    if not isinstance(node, cst.Assign) or not isinstance(target := node.targets[0].target, cst.Attribute):
        return
    collate = Arguments((), (("collate_fn", statement.at(node.value)),))
    owners = statement.at(target.value).values
    made = [loader for value in owners if (loader := loader_of(value))]
    for loader in made:
        yield Loader(loader.call, loader.arguments.then(collate), loader.library_class)
    if not made and not of_kind(owners, Instance):
        yield Loader(statement.at(target), collate, None)
