"""What an expression is computed from, through variables and the arguments of the calls that lead to it."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.analysis.execution.repetition import is_within
from torchlint.analysis.semantic.bindings import Binding, How
from torchlint.analysis.values import names, parameters
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.source.nodes import path_of, walk, words_in


def way_to(ref: Ref) -> Iterator[Ref]:
    """`ref`, then each call that led to it."""
    yield ref
    yield from (each.call for each in ref.frame.callers() if each.call)


def runs_in(ref: Ref, loop: Ref) -> bool:
    return any(each.frame.scope is loop.frame.scope and is_within(each, loop.node) for each in way_to(ref))


def parts_behind(ref: Ref) -> Iterator[Ref]:
    """Every node of the expression, and of those that it is computed from."""
    pending = [ref.at(ref.node)]
    for expression in pending:
        frame = expression.frame
        for node in (each for each in walk(expression.node) if each in frame.scope.index.order):
            yield Ref(node, frame)
            if path := path_of(node):
                found, is_bound = names.bindings_at(path, frame, node)
                sources = [Ref(each.source, frame) for each in found if each.how is not How.DEFINED]
                sources += filter(None, [None if is_bound else parameters.argument(path, frame)])
                pending += [each.at(each.node) for each in sources if each.at(each.node) not in pending]


def _bindings_behind(ref: Ref) -> Iterator[tuple[Binding, Frame]]:
    for part in parts_behind(ref):
        if path := path_of(part.node):
            yield from ((each, part.frame) for each in names.bindings_at(path, part.frame, part.node)[0])


def is_renewed_in(ref: Ref, loop: Ref) -> bool:
    """Whether anything that it is computed from is assigned on each of the loop's rounds."""
    return any(runs_in(Ref(each.statement, frame), loop) for each, frame in _bindings_behind(ref))


def varies_with(ref: Ref, loop: Ref) -> bool:
    """Whether it is computed from the loop's own variable, or from a count that the loop keeps."""
    return any(
        each.statement is loop.node or (each.how is How.AUGMENTED and runs_in(Ref(each.statement, frame), loop))
        for each, frame in _bindings_behind(ref)
    )


def is_picked_by(ref: Ref, loop: Ref) -> bool:
    """Whether each round has another of several, as in `for loader in loaders` or with `loaders[task]`."""
    if not isinstance(loop.node, cst.For):
        return False
    targets = set(words_in(loop.node.target))
    pending = [ref.at(ref.node)]
    for each in pending:
        node, frame, sources = each.node, each.frame, []
        if type(node) is cst.Subscript and any(varies_with(each.at(part), loop) for part in node.slice):
            return True
        if type(node) is cst.Call and node.args:
            sources = [each.at(node.args[0].value)]
        elif type(node) is cst.Name and node in frame.scope.index.order:
            found, is_bound = names.bindings_at(node.value, frame, node)
            if node.value in targets and any(binding.statement is loop.node for binding in found):
                return True
            passed = None if is_bound else parameters.argument(node.value, frame)
            sources = [*names.definitions(each), *filter(None, [passed])]
        pending += [source.at(source.node) for source in sources if source.at(source.node) not in pending]
    return False
