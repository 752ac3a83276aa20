"""The shortest wait for the GPU that is right at one place, and that still runs wherever the code did."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.execution.events import Launch
from torchlint.analysis.execution.regularity import is_occasional
from torchlint.analysis.files import File
from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.scopes import FunctionScope, Scope, Site
from torchlint.analysis.values import calls, classes, conditions, devices
from torchlint.analysis.values import names as values_of_names
from torchlint.analysis.values.conditions import Guard
from torchlint.analysis.values.frames import Evaluator, Ref
from torchlint.analysis.values.kinds import SOME_INDEX, Function, Instance, Symbol, Tensor, of_kind
from torchlint.libraries.cuda import CUDA
from torchlint.libraries.library import Backend
from torchlint.libraries.pytorch import ACCELERATOR
from torchlint.libraries.registry import known
from torchlint.repair import effects, imports, names, origins
from torchlint.repair.devices import Holding, Kind
from torchlint.source.edits import Edit
from torchlint.source.nodes import keyword_argument, last_name, method_call, path_of, words_in

HELPER_NAME = "_wait_for_gpu"
"""With the underscore, `import *` can't put another file's helper in its place."""
_WAITS = frozenset({"torch.cuda.synchronize", "torch.accelerator.synchronize"})
_NEED_CUDA = frozenset({"torch.cuda.synchronize", "torch.cuda.set_device", "torch.cuda.current_device"})
_ASKS_ONLY = frozenset({"synchronize", "is_available", "is_initialized", "device", "startswith", "str", "hasattr"})


class Wait(NamedTuple):
    call: str
    condition: str | None = None
    imports: tuple[Edit, ...] = ()
    is_safe: bool = True

    otherwise: Wait | None = None
    """The wait for another backend."""
    reads: tuple[tuple[str, str], ...] = ()
    """The code's own variables that it may read, each after the name that a helper would give it."""
    stands_for: str | None = None
    """For a call to a helper that a fix writes: the wait in there."""

    def lines(self, indent: str) -> list[str]:
        own = [f"if {self.condition}:", f"{indent}{self.call}"] if self.condition else [self.call]
        first, *rest = self.otherwise.lines(indent) if self.otherwise else [""]
        return [*own, f"el{first}", *rest] if rest else own

    @property
    def expression(self) -> str:
        own = f"{self.condition} and {self.call}" if self.condition else self.call
        return f"{own} or {self.otherwise.expression}" if self.otherwise else own


def device_at(launch: Launch, at: Site, *, is_after: bool = False) -> Ref | None:
    """The expression that the work was moved with, if it names the same device at `at`."""
    origin = launch.device.origin
    is_readable = origin and path_of(origin.node) and effects.is_inert(origin)
    return origin if origin and is_readable and names.holds_at(origin.site, at, is_after=is_after) else None


def wait_at(at: Site, launch: Launch, *, is_shared: bool = False, is_after: bool = False) -> Wait | None:
    """Before `at`, or after it. With `is_shared`, other work is timed here too, so this launch has no say."""
    device = None if is_shared else device_at(launch, at, is_after=is_after)
    wanted = set(launch.device.backends or {CUDA.name})
    if CUDA.name in wanted and launch.device.origin:
        wanted |= Holding(launch.device.origin).backends
    others = [each for each in (*known.backends, ACCELERATOR) if each.name in wanted and each is not CUDA]
    first = _for_cuda(at, launch, device, is_shared=is_shared, is_after=is_after) if CUDA.name in wanted else None
    if CUDA.name in wanted and (first is None or first.condition is None):
        return first  # the code can't run without CUDA, or has a helper of its own
    waits = [
        *filter(None, [first]),
        *(_for_backend(each, at, launch, device, is_alone=len(wanted) == 1) for each in others),
    ]
    return reduce(
        lambda later, wait: wait and later and wait._replace(otherwise=later, is_safe=wait.is_safe and later.is_safe),
        reversed(waits),
    )


def _for_backend(backend: Backend, at: Site, launch: Launch, device: Ref | None, *, is_alone: bool) -> Wait | None:
    torch = imports.spelled("torch.device", at)
    if torch is None or torch.edits or not torch.text.endswith(".device"):
        return None
    prefix, origin = torch.text.removesuffix(".device"), launch.device.origin
    is_written_out = (
        is_alone and origin is not None and isinstance(origin.node, cst.SimpleString) and _is_certain(origin)
    )
    condition = None if is_written_out else f"{prefix}{backend.availability.removeprefix('torch')}()"
    if device and backend is not ACCELERATOR and _is_certain(device, at) and not origins.is_set_elsewhere(device):
        held = Holding(device)
        condition = (
            f'{device.site.text}.type == "{backend.name}"'
            if held.is_object
            else f'{device.site.text} == "{backend.name}"'
            if held.is_text and held.is_never_numbered
            else condition
        )
    return Wait(
        f"{prefix}.{backend.name}.synchronize()",
        condition,
        is_safe=torch.is_safe and not (backend.is_numbered and launch.device.index),
        reads=(("device", device.site.text),) if device else (),
    )


def _for_cuda(at: Site, launch: Launch, device: Ref | None, *, is_shared: bool, is_after: bool) -> Wait | None:
    evaluator = launch.ref.evaluator
    is_current = not launch.device.index
    is_sure = is_current
    if call := _own_helper(at, device, evaluator, may_be_bare=is_current):
        return Wait(call)
    cuda = imports.spelled("torch.cuda", at)
    if cuda is None:
        return None
    needs_cuda, switch = _use_of_cuda(at, evaluator)
    fallback = None if needs_cuda else switch or f"{cuda.text}.is_available()"
    argument, condition, operand = "", fallback, None
    if device is not None and (form := _on_device(device, at, fallback)):
        (argument, condition), is_sure = form, True
    elif not is_shared and not is_current and (operand := _operand_at(launch, at, is_after)):
        argument, condition, is_sure = f"{operand}.device", f"{operand}.is_cuda", True
    elif not is_shared and not is_current and launch.device.index != SOME_INDEX:
        origin = launch.device.origin
        argument = f'"cuda:{launch.device.index}"'
        is_sure = (
            origin is not None and isinstance(origin.node, (cst.SimpleString, cst.Integer)) and _is_certain(origin)
        )
    variables = {"uses_cuda": switch, "device": device.site.text if device else None, "tensor": operand}
    reads = tuple((name, text) for name, text in variables.items() if text)
    return Wait(f"{cuda.text}.synchronize({argument})", condition, cuda.edits, cuda.is_safe and is_sure, reads=reads)


def _on_device(device: Ref, at: Site, fallback: str | None) -> tuple[str, str | None] | None:
    """The argument and the condition. `torch.cuda.synchronize` raises on anything but a CUDA device."""
    held, name = Holding(device), device.site.text
    argument = "" if held.is_never_numbered else name
    is_steady = not origins.is_set_elsewhere(device)
    if held.is_always_cuda or (is_steady and held.is_given_to_cuda and not held.may_be_text):
        return argument, fallback
    torch = imports.spelled("torch.device", at)
    if held.is_object:
        test = f'{name}.type == "cuda"'
    elif held.is_text:
        test = f'{name} == "cuda"' if held.is_never_numbered else f'{name}.startswith("cuda")'
    elif held.may_be_number:
        is_valid = Kind.UNKNOWN not in held.kinds or (is_steady and not held.may_be_none and _is_certain(device, at))
        if not is_valid or torch is None or torch.edits:
            return None
        test = f'{torch.text}({name}).type == "cuda"'
    elif names.resolve("str", at).owner is None:
        test = f'str({name}).startswith("cuda")'
    else:
        return None
    # Where the move is optional, or was made with another value, it may say CUDA on a machine that has none.
    is_enough = fallback is None or held.is_cuda_only_where_there_is_one or (is_steady and _is_certain(device, at))
    return argument, test if is_enough else f"{fallback} and {test}"


def _is_certain(use: Ref, at: Site | None = None) -> bool:
    """Whether the move happens in every run that gets to `at`, or else whenever the move's own function does."""
    around = names.conditions_around(use.site)
    if at is not None and at.scope is use.frame.scope:
        around -= names.conditions_around(at)
    return all(
        isinstance(each, (cst.For, cst.While)) or (isinstance(each, cst.If) and "__name__" in words_in(each.test))
        for each, _ in around
    )


def _operand_at(launch: Launch, at: Site, is_after: bool) -> str | None:
    operands = calls.arguments_of(launch.ref) if isinstance(launch.ref.node, cst.Call) else ()
    for operand in operands:
        is_tensor = operand.values and all(isinstance(each, Tensor) and each.is_certain for each in operand.values)
        is_named = operand.known is None and isinstance(operand.node, cst.Name)
        if (
            is_tensor
            and is_named
            and devices.of(operand.values).is_gpu
            and names.holds_at(operand.site, at, is_after=is_after)
        ):
            return operand.site.text
    return None


def _use_of_cuda(at: Site, evaluator: Evaluator) -> tuple[bool, str | None]:
    """Whether the code can't get through `at` without CUDA; if it can, the flag under which it uses CUDA."""
    switch = None
    for scope, point in _enclosing(at):
        shared = names.conditions_around(point) if point else set()
        for call in (Ref(each, evaluator.frame(scope)) for each in scope.index.calls):
            if not _demands_cuda(call):
                continue
            extra = list(names.conditions_around(call.site) - shared)
            if not extra:
                return True, None
            branch, part = extra[0]
            if len(extra) == 1 and isinstance(branch, cst.If) and part is branch.body and path_of(branch.test):
                test = call.at(branch.test)
                is_named_so = hints.WANTS_CUDA.fits(last_name(test.node)) and branch.orelse is None
                is_on = conditions.truth(test.node, test.frame) or (
                    is_named_so and not is_occasional(Guard(test, True))
                )
                if is_on and names.holds_at(test.site, at) and _is_only_read(test):
                    switch = switch or test.site.text
    return False, switch


def _is_only_read(path: Ref) -> bool:
    return effects.is_inert(path) and not origins.is_set_elsewhere(path)


def _enclosing(at: Site) -> Iterator[tuple[Scope, Site | None]]:
    """The code that runs in any case: the place's own scope, its constructor, and the scopes that define it."""
    yield at.scope, at
    scope = at.scope
    owner = scope.owner if isinstance(scope, FunctionScope) else None
    if owner and (constructor := owner.methods.get("__init__")) and constructor is not scope:
        yield constructor, None
    while scope.parent is not None:
        yield scope.parent, Site(scope.node, scope.parent)
        scope = scope.parent


def _demands_cuda(call: Ref) -> bool:
    node = cst.ensure_type(call.node, cst.Call)
    method = method_call(node)
    if method and method[1] == "cuda":
        owners = of_kind(call.at(method[0]).local.values, Instance)
        return not any(classes.method(each, "cuda") for each in owners)
    if last_name(node.func) in {each.rpartition(".")[2] for each in _NEED_CUDA}:
        return bool(_NEED_CUDA.intersection(calls.library_names(call)))
    is_move = bool(method and method[1] == "to" and node.args)
    target = node.args[0] if is_move and not node.args[0].keyword else keyword_argument(node, "device")
    if target is None or not (is_move or any(each.startswith("torch.") for each in calls.library_names(call))):
        return False
    return Holding(call.at(target.value)).kinds <= {Kind.CURRENT_GPU, Kind.NUMBERED_GPU}


def _own_helper(at: Site, device: Ref | None, evaluator: Evaluator, *, may_be_bare: bool) -> str | None:
    """A call to the project's own function for waiting, if the file has one at hand."""
    module = at.scope.module
    for name in module.file.remember("waiting helpers", lambda: _may_wait(module.file)):
        values = values_of_names.global_values(name, evaluator.frame(module)) or ()
        function = values[0] if len(values) == 1 and isinstance(values[0], Function) else None
        if function is None or function.scope is at.scope or not _only_waits(function.scope, at, evaluator):
            continue
        if (found := names.resolve(name, at)).owner is not module or not found.is_sure:
            continue
        if may_be_bare and all(each.default or each.star for each in function.scope.parameters.values()):
            return f"{name}()"
        uses = (cst.ensure_type(each.node, cst.Call) for each in module.calls_named({name}))
        waits = (each for each in function.scope.index.calls if last_name(each.func) == "synchronize")
        is_passed_on = may_be_bare or all(each.args for each in waits)
        if (
            device
            and is_passed_on
            and not origins.is_set_elsewhere(device)
            and any([path_of(arg.value) for arg in use.args] == [path_of(device.node)] for use in uses)
        ):
            return f"{name}({device.site.text})"
    return None


def _may_wait(file: File) -> list[str]:
    taught = file.spellings(file.project.vocabulary.waiting_functions)
    defined = (each for each in file.outline.definitions if not each.is_class)
    candidates = [each.name for each in defined if "synchronize" in file.source.rows(each.first, each.last)]
    for each in file.outline.imports:
        home = file.project.resolve(file.path, each.module) if each.name else None
        if home is None or each.name == "*":
            continue
        if each.alias in taught or any(b"synchronize" in text for text in file.project.star_closure(home).values()):
            candidates.append(each.alias)
    # A fix's own helper suits only the kind of device that it was written for.
    return [each for each in dict.fromkeys(candidates) if not each.startswith(HELPER_NAME)]


def _only_waits(function: FunctionScope, at: Site, evaluator: Evaluator) -> bool:
    index = function.index
    if index.yields or any(each.value for each in index.returns) or getattr(function.node, "asynchronous", None):
        return False
    if not {last_name(each.func) for each in index.calls} <= _ASKS_ONLY | {"print"}:
        return False
    frame = evaluator.frame(function)
    read = (Ref(each, frame) for each in index.order if path_of(each))
    if any(origins.is_set_elsewhere(each) for each in read if not of_kind(each.values, Symbol)):
        return False
    called = (Ref(each, frame) for each in index.calls)
    guards = [list(conditions.guards(each)) for each in called if _WAITS.intersection(calls.library_names(each))]
    is_portable = all(guards) or _use_of_cuda(at, evaluator)[0]
    return bool(guards) and is_portable and not any(is_occasional(each) for around in guards for each in around)
