"""What a call invokes, with which arguments, and what it returns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.analysis import limits
from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.scopes import FunctionScope
from torchlint.analysis.values import (
    classes,
    conditions,
    containers,
    devices,
    library,
    lookups,
    methods,
    parameters,
    summaries,
)
from torchlint.analysis.values.frames import Arguments, Frame, Ref
from torchlint.analysis.values.kinds import (
    CUT_OFF,
    NUMBER,
    UNKNOWN,
    Class,
    Config,
    Const,
    CutOff,
    Device,
    Dropped,
    Function,
    Instance,
    Method,
    Object,
    Partial,
    ProjectModule,
    Sequence,
    Super,
    Symbol,
    Tensor,
    Unknown,
    Value,
    Values,
    of_kind,
    says_nothing,
    union,
    without_none,
)
from torchlint.libraries.library import Names
from torchlint.libraries.registry import known
from torchlint.libraries.tensors import METADATA_METHODS, NETWORK_SETUP, OPERATIONS
from torchlint.libraries.waits import DOWNLOAD_METHODS
from torchlint.source.nodes import last_name, path_of

_MOVES = DOWNLOAD_METHODS | {"cuda", "to"}


class Invocation(NamedTuple):
    callee: Value
    arguments: Arguments
    call: Ref


def arguments_of(call: Ref) -> Arguments:
    def collect() -> Arguments:
        given = cst.ensure_type(call.node, cst.Call).args
        if not any(arg.star for arg in given):
            positional = [call.at(arg.value) for arg in given if arg.keyword is None]
            keywords = [(arg.keyword.value, call.at(arg.value)) for arg in given if arg.keyword is not None]
            return Arguments(tuple(positional), tuple(keywords))
        found = Arguments()
        for arg in given:
            ref = call.at(arg.value)
            if arg.star == "**":
                found = found.then(spread_keywords(ref))
            elif arg.keyword is not None:
                found = found.then(Arguments((), ((arg.keyword.value, ref),)))
            elif not found.is_open:
                found = found.then(spread(ref) if arg.star else Arguments((ref,)))
        return found

    return call.evaluator.remember(("arguments", call), collect, on_cycle=Arguments(is_open=True))


def spread_keywords(ref: Ref) -> Arguments:
    """The arguments that `**ref` gives."""
    mapping = containers.as_mapping(ref)
    named = tuple((key, value) for key, value in mapping.entries if isinstance(key, str))
    picked = [each for each in of_kind(ref.values, Config) if each.root is None and not each.views]
    return Arguments((), named, not mapping.is_exact, picked[0] if picked and len(ref.values) == 1 else None)


def spread(ref: Ref | None) -> Arguments:
    """The arguments that `*ref` gives."""
    values = ref.values if ref else (Sequence(()),)
    if len(values) == 1 and isinstance(values[0], Sequence) and values[0].is_exact and not values[0].views:
        return Arguments(values[0].items)
    if ref is not None and containers.tensors_in(values):
        return Arguments((ref.holding(containers.elements(values)),), is_open=True)
    return Arguments(is_open=True)


def process_rank(call: Ref) -> Ref:
    return call.holding(NUMBER)


def invocations(call: Ref) -> list[Invocation]:
    """Each thing that a call may invoke, with partials unwrapped."""
    node = cst.ensure_type(call.node, cst.Call)
    return list(invoking(_callees(call.at(node.func)), arguments_of(call), call))


def invoking(callees: Values, arguments: Arguments, call: Ref, within: Values = ()) -> Iterator[Invocation]:
    for callee in callees:
        if isinstance(callee, Partial) and callee not in within:
            yield from invoking(callee.callee.values, callee.arguments.then(arguments), call, (*within, callee))
        elif not isinstance(callee, Const):
            yield Invocation(callee, arguments, call)


def _callees(func: Ref) -> Values:
    if type(func.node) is not cst.Attribute:
        return func.values
    name = func.node.attr.value
    receivers = without_none(func.at(func.node.value).values)
    if _is_chosen_at_run_time(receivers, name):
        return CUT_OFF
    found: list[Value] = []
    for receiver in receivers:
        if not _may_define(receiver, name):
            found.append(Method(receiver, name))
    if len(found) < len(receivers) or not receivers:
        # An attribute of what may be a tensor passes for a submodule, but `x.size(0)` calls none.
        is_a_method = name in OPERATIONS or name in METADATA_METHODS or bool(of_kind(receivers, Tensor))
        skipped = (Unknown, Const, Tensor) if is_a_method else (Unknown, Const)
        resolved = [value for value in func.values if not isinstance(value, skipped)]
        own = [receiver for receiver in receivers if _may_define(receiver, name)]
        found += resolved if resolved else [Method(receiver, name) for receiver in own] or func.values
    return union([found])


def _is_chosen_at_run_time(receivers: Values, name: str) -> bool:
    if len(receivers) <= limits.IMPLEMENTATIONS or name == "forward" or name in devices.CONVERSIONS | NETWORK_SETUP:
        return False
    found = (classes.method(each, name) for each in of_kind(receivers, Instance))
    return len({each.scope for each in found if each}) > limits.IMPLEMENTATIONS


def _may_define(receiver: Value, name: str) -> bool:
    """Whether `receiver.name` is worth resolving, or is just one of a tensor's or a container's methods."""
    if name in devices.CONVERSIONS or name in NETWORK_SETUP:
        if isinstance(receiver, Instance):
            return classes.method(receiver, name) is not None and not classes.is_network(receiver)
        return isinstance(receiver, (Symbol, ProjectModule, Class))
    if isinstance(receiver, (Unknown, Object)):
        return bool(receiver.views or hints.NETWORK.fits(name))
    return isinstance(receiver, (Symbol, ProjectModule, Class, Instance, Super))


def body_of(invocation: Invocation) -> Function | None:
    """The project function that an invocation runs."""
    callee = invocation.callee
    if isinstance(callee, Function):
        return callee
    if isinstance(callee, Instance):
        return classes.method(callee, "__call__") or classes.method(callee, "forward")
    if isinstance(callee, Class):
        return classes.method(_construct(invocation, callee), "__init__")
    return None


def frame_of(invocation: Invocation) -> Frame | None:
    function = body_of(invocation)
    return invocation.call.evaluator.enter(function, invocation.arguments, invocation.call) if function else None


def summary_of(invocation: Invocation) -> Frame | None:
    function = body_of(invocation)
    return summaries.frame_for(function, invocation.arguments, invocation.call) if function else None


def entered(call: Ref) -> list[Frame]:
    return [frame for invocation in invocations(call) if (frame := frame_of(invocation))]


def library_names(call: Ref) -> list[str]:
    """The library functions and classes that a call may invoke."""
    func = cst.ensure_type(call.node, cst.Call).func
    return [
        each.callee.name
        for each in invoking(call.at(func).values, Arguments(), call)
        if isinstance(each.callee, Symbol)
    ]


def is_one_of(call: Ref, names: Names) -> bool:
    """Whether the callee's dotted name, as written or as defined, is one of these."""
    if not names:
        return False
    found = [path_of(cst.ensure_type(call.node, cst.Call).func) or last_name(call.node)]
    for callee in (each.callee for each in invocations(call)):
        if isinstance(callee, (Function, Class)):
            found.append(callee.scope.dotted_name)
        elif isinstance(callee, Symbol):
            found.append(callee.name)
    return names.has_any(found)


def result(node: cst.Call, frame: Frame) -> Values:
    return union([result_of(each) for each in invocations(Ref(node, frame))])


def result_of(invocation: Invocation) -> Values:
    callee, arguments, call = invocation
    if isinstance(callee, Symbol):
        return library.result(callee.name, arguments, call)
    if isinstance(callee, Method):
        return methods.result(callee, arguments, call)
    if isinstance(callee, Class):
        if callee.scope.name in known.lazy_calls.endings:  # projects keep copies of it
            return library.deferred(arguments, call)
        return (_construct(invocation, callee),)
    if isinstance(callee, CutOff):
        return (Dropped(),) if isinstance(callee, Dropped) else CUT_OFF
    if is_model_call(invocation):
        return _model_output(invocation)
    if (function := body_of(invocation)) is None:
        derived = library.derived_from(arguments, callee)
        return lookups.called(callee, call) if derived == UNKNOWN else derived
    if function.scope.code_lines > limits.SHORT_FUNCTION_LINES and not call.evaluator.may_look_far():
        return CUT_OFF
    frame = summary_of(invocation)
    found = returned(frame) if frame else UNKNOWN
    derived = library.derived_from(arguments) if says_nothing(found) else UNKNOWN
    return found if derived == UNKNOWN else derived


def is_model_call(invocation: Invocation) -> bool:
    callee = invocation.callee
    if isinstance(callee, Function):
        if callee.scope.name != "forward" or callee.receiver is None:
            return False
        return not (isinstance(callee.receiver, Instance) and classes.only_makes_data(callee.receiver))
    if isinstance(callee, Tensor):
        return not callee.is_certain and callee.device.is_gpu
    return classes.is_network(callee) or (isinstance(callee, Object) and callee.device.is_gpu)


def model_device(invocation: Invocation) -> Device:
    callee = invocation.callee
    model = callee.receiver if isinstance(callee, (Function, Method)) else callee
    chosen = invocation.arguments.get("device") if isinstance(model, Object) and model.call is None else None
    if chosen and (device := devices.named_by(chosen)) and device.is_gpu:
        return device
    has_weights = model is not None and not (isinstance(model, Object) and model.name in known.light_modules)
    return devices.of_operands(invocation.arguments, *([devices.of((model,))] if model and has_weights else []))


def _model_output(invocation: Invocation) -> Values:
    output = Tensor(model_device(invocation), is_certain=False)
    # A submodule returns tensors. Only the outermost `forward` is read, in case it brings results to the host.
    function = None if invocation.call.frame.is_inside_forward else body_of(invocation)
    frame = summary_of(invocation) if function and function.scope.calls_any(_MOVES) else None
    if frame is None:
        return (output,)
    return union((output,) if isinstance(value, Unknown) else (value,) for value in returned(frame)) or (output,)


def _construct(invocation: Invocation, cls: Class) -> Instance:
    device = invocation.arguments.get("device")
    place = (devices.named_by(device) if device else None) or classes.initial_device(invocation.call)
    return Instance(cls, invocation.call, invocation.arguments, place)


def returned(frame: Frame) -> Values:
    def compute() -> Values:
        scope = frame.scope
        if isinstance(scope, FunctionScope) and isinstance(scope.node, cst.Lambda):
            return frame.values(scope.body)
        if scope.index.yields:
            return (Sequence(tuple(_yielded(Ref(each, frame)) for each in scope.index.yields), False, frame),)
        live = [each for each in scope.index.returns if conditions.is_live(Ref(each, frame))]
        if not live:
            return UNKNOWN
        return union(frame.values(each.value) if each.value else (Const(None),) for each in live)

    return frame.evaluator.remember(("returned", frame), compute, on_cycle=())


def _yielded(ref: Ref) -> Ref:
    value = cst.ensure_type(ref.node, cst.Yield).value
    if isinstance(value, cst.From):
        return ref.holding(containers.iterate(ref.at(value.item)))
    return ref.at(value) if value else ref.holding((Const(None),))


def entered_value(manager: Ref) -> Values:
    """What `with manager as name` binds."""

    def bound(value: Value) -> Values:
        if isinstance(value, Sequence):  # a generator under `contextmanager`
            return containers.elements((value,))
        enter = classes.method(value, "__enter__") if isinstance(value, Instance) else None
        frame = manager.evaluator.enter(enter, Arguments(), manager) if enter else None
        return returned(frame) if frame else (value,)

    return union(map(bound, manager.values))


def super_of(call: Ref) -> Values:
    frame: Frame | None = call.frame
    while frame is not None and not (isinstance(frame.scope, FunctionScope) and frame.scope.owner):
        frame = frame.parent
    if frame is None or not isinstance(frame.scope, FunctionScope) or frame.scope.owner is None:
        return UNKNOWN
    receivers = parameters.values(frame.scope.positional[0], frame)
    return tuple(Super(receiver, frame.scope.owner) for receiver in receivers)
