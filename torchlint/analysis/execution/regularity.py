"""Whether a guarded wait can be counted on, or happens only on some steps or in some runs."""

from __future__ import annotations

import re
from collections.abc import Iterable

import libcst as cst

from torchlint.analysis.queries import query
from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.bindings import How
from torchlint.analysis.values import calls, names
from torchlint.analysis.values.conditions import Guard
from torchlint.analysis.values.frames import Ref
from torchlint.analysis.values.kinds import Const, CutOff, Unknown, of_kind
from torchlint.libraries.registry import known
from torchlint.libraries.tensors import METADATA
from torchlint.source.nodes import last_name, literal, path_of, walk, words_in


def is_occasional(guard: Guard) -> bool:
    def decide() -> bool:
        return (
            _is_rare(guard.test, guard.outcome)
            or excludes_gpu(guard)
            or (guard.fails_by_default and _is_flag(guard.test) and not excludes_gpu(guard.opposite))
        )

    return guard.test.evaluator.remember(("occasional", guard), decide, on_cycle=False)


def excludes_gpu(guard: Guard) -> bool:
    """Whether this is the branch for other devices, as in `if device == "cuda": ... else: <here>`."""
    node, outcome = guard.test.node, guard.outcome
    if type(node) is cst.UnaryOperation and isinstance(node.operator, cst.Not):
        node, outcome = node.expression, not outcome
    if type(node) is cst.BooleanOperation:
        return False
    if type(node) is cst.Comparison and isinstance(node.comparisons[0].operator, (cst.NotEqual, cst.NotIn)):
        outcome = not outcome
    return "cpu" in words_in(node) if outcome else _asks_for_a_gpu(node)


def _asks_for_a_gpu(test: cst.CSTNode) -> bool:
    """Not for several of them, for a feature such as graphs, or for their state."""
    attributes = (each for each in walk(test) if type(each) is cst.Attribute)
    asked = {each.attr.value for each in attributes if path_of(each.value) == "torch.cuda"}
    if asked == {"device_count"}:
        return type(test) is not cst.Comparison or _is_at_least_one(test.comparisons[0])
    named = (word for word in words_in(test) if word.startswith("cuda") or word == "is_cuda")
    return asked <= {"is_available", "is_initialized"} and any("graph" not in word for word in named)


def _is_at_least_one(count: cst.ComparisonTarget) -> bool:
    return (type(count.operator), literal(count.comparator)) in ((cst.GreaterThan, 0), (cst.GreaterThanEqual, 1))


def conditions_of(guards: Iterable[Guard]) -> set[tuple[str, bool]]:
    """What holds under these guards: each of them, and both halves of an `and`."""
    found = set()
    for guard in guards:
        found.add(guard.text)
        node = guard.test.node
        if type(node) is cst.BooleanOperation and isinstance(node.operator, cst.And) is guard.outcome:
            found |= conditions_of(Guard(guard.test.at(side), guard.outcome) for side in (node.left, node.right))
    return found


def is_for_debugging(guard: Guard) -> bool:
    _, outcome = guard.text
    return outcome and any(map(hints.DEBUGGING.fits, words_in(guard.test.node)))


def fills_a_cache(guard: Guard) -> bool:
    """Whether the branch stores what its test looks for, as in `if key not in grids: grids[key] = ...`."""
    branch = guard.test.frame.scope.index.parents.get(guard.test.node)
    if not guard.outcome or type(branch) is not cst.If:
        return False
    targets = (each.target for each in walk(branch.body) if type(each) is cst.AssignTarget)
    kept = {
        path_of(each.value if type(each) is cst.Subscript else each) for each in targets if type(each) is not cst.Name
    }
    asks = (each for each in walk(guard.test.node) if type(each) is cst.ComparisonTarget)
    is_missing = any(type(each.operator) in (cst.NotIn, cst.Is, cst.NotEqual) for each in asks)
    return is_missing and any(path_of(each) in kept - {None} for each in walk(guard.test.node))


def is_an_option(test: Ref) -> bool:
    """Whether the test only reads how the run was set up, so that a whole run may go either way."""
    node = test.node
    if type(node) is cst.UnaryOperation:
        return is_an_option(test.at(node.expression))
    if type(node) is cst.BooleanOperation:
        return is_an_option(test.at(node.left)) and is_an_option(test.at(node.right))
    if type(node) is cst.Comparison:
        operator, right = node.comparisons[0].operator, node.comparisons[0].comparator
        is_a_choice = type(operator) in (cst.Equal, cst.NotEqual, cst.In, cst.NotIn) and _are_texts(right)
        return is_a_choice and is_an_option(test.at(node.left))
    path = path_of(node)
    if path is None or last_name(node) in METADATA:
        return False
    if any(hint.fits(word) for hint in (hints.RANK, hints.MAIN_PROCESS, hints.WANTS_CUDA) for word in words_in(node)):
        return False  # the process that reports, on a GPU, goes one way
    bindings = test.frame.scope.index.bindings.get(re.split(r"[.[]", path)[0], ())
    if any(type(node) is cst.Name or each.how is How.ITERATED for each in bindings):
        return False  # it is computed here
    values = test.values
    # A single constant beside what is unknown is a default, which most runs keep.
    can_differ = bool(values) and len({each.value for each in of_kind(values, Const)}) != 1
    return can_differ and all(isinstance(each, (Const, Unknown)) for each in values) and not of_kind(values, CutOff)


def subject_of(guard: Guard) -> str | None:
    """The variable that is tested, or compared with text."""
    node = guard.test.node
    while type(node) is cst.UnaryOperation:
        node = node.expression
    if type(node) is cst.Comparison and _are_texts(node.comparisons[0].comparator):
        node = node.left
    return path_of(node)


def _are_texts(node: cst.CSTNode) -> bool:
    parts = [each.value for each in node.elements] if isinstance(node, (cst.Tuple, cst.List, cst.Set)) else [node]
    return all(type(each) is cst.SimpleString for each in parts)


def _is_flag(test: Ref) -> bool:
    return any(each.setting and each.setting.is_flag for each in of_kind(test.local.values, Const))


@query(on_cycle=False)
def _is_rare(test: Ref, outcome: bool) -> bool:
    node = test.node
    if type(node) is cst.UnaryOperation and isinstance(node.operator, cst.Not):
        return _is_rare(test.at(node.expression), not outcome)
    if type(node) is cst.BooleanOperation:
        sides = [_is_rare(test.at(side), outcome) for side in (node.left, node.right)]
        return any(sides) if isinstance(node.operator, cst.And) is outcome else all(sides)
    if _is_remainder(node):
        return not outcome
    if type(node) is cst.Comparison:
        operator, right = node.comparisons[0].operator, node.comparisons[0].comparator
        is_equality = isinstance(operator, (cst.Equal, cst.NotEqual))
        if is_equality and any(_is_remainder(side) or _counts_steps(test.at(side)) for side in (node.left, right)):
            return isinstance(operator, cst.Equal) is outcome
        if any(map(hints.DISTRIBUTED.fits, words_in(node))):
            is_alone = isinstance(operator, (cst.Equal, cst.LessThan, cst.LessThanEqual, cst.NotIn))
            return is_alone is not outcome
        return False
    if any(map(hints.DISTRIBUTED.fits, words_in(node))) and not any(map(hints.RANK.fits, words_in(node))):
        return outcome
    sources = _sources(test)
    return bool(sources) and all(_is_rare(source, outcome) for source in sources)


def _sources(test: Ref) -> list[Ref]:
    if type(test.node) is cst.Call:
        return [Ref(r.value, frame) for frame in calls.entered(test) for r in frame.scope.index.returns if r.value]
    return names.definitions(test)


def _is_remainder(node: cst.CSTNode) -> bool:
    return type(node) is cst.BinaryOperation and isinstance(node.operator, cst.Modulo)


def _counts_steps(side: Ref) -> bool:
    bindings = side.frame.scope.index.bindings
    for node in walk(side.node):
        for binding in bindings.get(node.value, ()) if type(node) is cst.Name else ():
            is_counted = isinstance(binding.source, cst.Call) and {*known.ranges.endings, "enumerate"} & set(
                words_in(binding.source)
            )
            if binding.how is How.ITERATED and is_counted and not any(binding.unpacking):
                return True
    return False
