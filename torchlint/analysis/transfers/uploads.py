"""Single uploads, and what is done to the data just before."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import libcst as cst

from torchlint.analysis import screening
from torchlint.analysis.execution.dead_code import may_run
from torchlint.analysis.execution.repetition import Repetition, is_rebound_in, is_within, repetition_of
from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.bindings import How
from torchlint.analysis.semantic.scopes import FunctionScope, ModuleScope, Scope
from torchlint.analysis.semantic.testing import is_imported_by_the_program
from torchlint.analysis.transfers.fresh import Fresh, fresh, fresh_at
from torchlint.analysis.transfers.links import Link, factory_name, is_conversion, link_at, widens_bytes
from torchlint.analysis.transfers.makers import has_moved_factory
from torchlint.analysis.values import devices, library, names
from torchlint.analysis.values.frames import Evaluator, Ref
from torchlint.analysis.values.kinds import Place, Tensor
from torchlint.libraries.registry import known
from torchlint.libraries.tensors import CAST_METHODS, DTYPE_BYTES, METADATA, METADATA_METHODS, VIEWS
from torchlint.source.nodes import last_name, literal, method_call, path_of, statements

_RESHAPES = (VIEWS | {"repeat"}) - {"requires_grad_", "share_memory_", "get", "pop", "values", "items"}


@dataclass(eq=False)
class Upload:
    link: Link

    @property
    def call(self) -> Ref:
        return self.link.call

    @cached_property
    def is_real(self) -> bool:
        """It runs, and it isn't bound for the CPU."""
        device = self.link.asks.device
        if device is None or device.place is Place.CPU or not may_run(self.call):
            return False
        return device.is_gpu or not _is_a_cpu_script(self.call.frame.scope.module)

    @property
    def is_bound_for_a_gpu(self) -> bool:
        device = self.link.asks.device
        return device is not None and device.is_gpu

    @cached_property
    def fresh(self) -> Fresh | None:
        return fresh_at(self.call)

    @cached_property
    def factory(self) -> Ref | None:
        """The shape factory whose tensor this moves at once: in the same expression, or in the statement before."""
        return _factory_beneath(self.link.receiver)

    @cached_property
    def spans_statements(self) -> bool:
        return self.factory is not None and not is_within(self.factory, self.call.node)

    @cached_property
    def widening(self) -> Ref | None:
        """The call that casts bytes up on the host: this one, or one just before it."""
        if not self.link.asks.is_blocking:
            return None
        cast = self.call if self.link.asks.dtype else _beneath(self.link.receiver, _RESHAPES)
        receiver, method = method_call(cast.node) or (cast.node, "")
        asked = link_at(cast) if method == "to" else None
        if asked and cast != self.call and asked.asks.device:
            return None
        dtype = asked.asks.dtype.name if asked and asked.asks.dtype else CAST_METHODS.get(method)
        return cast if dtype in DTYPE_BYTES and widens_bytes(cast.at(receiver), dtype) else None

    @cached_property
    def needless_repetition(self) -> Repetition | None:
        """What repeats the upload, if it is of the same unchanged host tensor each time."""
        source = self.link.receiver
        values = source.values
        if not values or not all(isinstance(each, Tensor) and each.is_certain for each in values):
            return None
        if not devices.of(values).is_host:
            return None
        found = repetition_of(self.call, always=True)
        if found and type(source.node) is cst.Attribute and _is_set_once(source):
            return found
        if found and found.loop and found.loop.frame is source.frame and type(source.node) is cst.Name:
            return None if _may_change_in(source, found.loop.node) else found
        return None


def moved_factories(module: ModuleScope, evaluator: Evaluator, *, large: bool) -> Iterator[Upload]:
    def is_candidate(call: Ref) -> bool:
        above = call.frame.scope.index.parents.get(call.node)
        is_chained = type(above) is cst.Attribute and above.attr.value in ("to", "cuda")
        found = None if is_chained else fresh_at(call)
        return found is not None and found.size.is_large is large

    return _uploads(module, evaluator, lambda text: has_moved_factory(text, module.file), is_candidate, lambda _: True)


def widened_uploads(module: ModuleScope, evaluator: Evaluator) -> Iterator[Upload]:
    """A dataset's own uploads are left to the rules about workers."""

    def is_wanted(upload: Upload) -> bool:
        return upload.call.frame.scope.name != "__getitem__" and upload.widening is not None

    return _uploads(module, evaluator, screening.has_cast_upload, _casts_bytes, is_wanted)


def repeated_uploads(module: ModuleScope, evaluator: Evaluator) -> Iterator[Upload]:
    variables = screening.uploaded_host_variables(module.file.source.code)

    def in_text(text: str) -> bool:
        return any(name in text for name in variables) and screening.has_conversion(text)

    return _uploads(
        module,
        evaluator,
        in_text,
        lambda call: _moves_one_of(call, variables),
        lambda upload: _is_large(upload.link.receiver) and upload.needless_repetition is not None,
    )


def _is_large(variable: Ref) -> bool:
    """For an attribute, as the constructor sets it."""
    constructor = _constructor_of(variable.frame.scope)
    sources = names.definitions(variable)
    if constructor and type(variable.node) is cst.Attribute:
        bindings = constructor.index.bindings.get(f"{constructor.self_name}.{last_name(variable.node)}", ())
        sources = [Ref(each.source, variable.evaluator.frame(constructor)) for each in bindings]
    return any(each and each.size.is_large for each in map(fresh, sources))


def _constructor_of(scope: Scope) -> FunctionScope | None:
    return scope.owner.methods.get("__init__") if isinstance(scope, FunctionScope) and scope.owner else None


def _uploads(
    module: ModuleScope,
    evaluator: Evaluator,
    in_text: Callable[[str], bool],
    is_candidate: Callable[[Ref], bool],
    is_wanted: Callable[[Upload], bool],
) -> Iterator[Upload]:
    """`is_candidate` is cheap, and keeps the many other calls' devices from being evaluated."""
    for scope in module.search(in_text):
        for call in (Ref(node, evaluator.frame(scope)) for node in scope.index.calls if is_conversion(node)):
            with evaluator.question(call):
                link = link_at(call) if is_candidate(call) else None
                if link and link.asks.device and is_wanted(upload := Upload(link)) and upload.is_real:
                    yield upload


def _is_a_cpu_script(module: ModuleScope) -> bool:
    """`x.device` is only ever the CPU in a script that trains by itself, and names no other device."""
    file = module.file
    if (
        not module.calls_any({"backward"})
        or file.used_packages & known.trainers.packages
        or is_imported_by_the_program(file)
    ):
        return False
    has_a_variable = any("device" in each.index.names for each in module.naming(["device"]))
    return not has_a_variable and not any(map(hints.ACCELERATOR.fits, file.words))


def _factory_beneath(receiver: Ref) -> Ref | None:
    made = _beneath(receiver, _RESHAPES | set(CAST_METHODS))
    return made if factory_name(made) else None


def _casts_bytes(call: Ref) -> bool:
    """The call does, or one just before it. Asked before the device, which mostly takes a search for callers."""
    node = cst.ensure_type(call.node, cst.Call)
    receiver = call.at(cst.ensure_type(node.func, cst.Attribute).value)
    beneath = method_call(_beneath(receiver, _RESHAPES).node)
    earlier = [call.at(beneath[0])] if beneath and beneath[1] in {"to", *CAST_METHODS} else []
    if len(node.args) < 2 and not earlier:
        return False
    return any(library.dtype_held(each.values) == "uint8" for each in (*earlier, receiver))


def _moves_one_of(call: Ref, variables: set[str]) -> bool:
    source = call.at(call.node.func.value)  # type: ignore[attr-defined]
    path, scope = path_of(source.node), call.frame.scope
    if path not in variables or _is_replaced_by(call, source):
        return False
    if type(source.node) is cst.Attribute:
        return isinstance(scope, FunctionScope) and path == f"{scope.self_name}.{last_name(source.node)}"
    loop = next((above for above in scope.ancestors(call.node) if type(above) in (cst.For, cst.While)), None)
    return type(source.node) is cst.Name and loop is not None and not is_rebound_in(source, loop)


def _beneath(ref: Ref, methods: frozenset[str]) -> Ref:
    """What these methods are called on, following a variable that the statement just before assigns."""
    node = ref.node
    if type(node) is cst.Name and (earlier := _assigned_just_before(ref)):
        node = earlier
    while (call := method_call(node)) and call[1] in methods:
        node = call[0]
    return ref.at(node)


def _assigned_just_before(name: Ref) -> cst.BaseExpression | None:
    """The first value in `x = ...` followed by `x = x.to(...)`."""
    above = list(name.frame.scope.ancestors(name.node))
    if len(above) < 5 or type(later := above[2]) is not cst.Assign or not _assigns(later, name.node):
        return None
    block = statements(above[4] if type(above[3]) is cst.SimpleStatementLine else above[3])
    earlier = block[block.index(later) - 1] if later in block[1:] else None
    return earlier.value if type(earlier) is cst.Assign and _assigns(earlier, name.node) else None


def _assigns(statement: cst.Assign, target: cst.CSTNode) -> bool:
    return [path_of(each.target) for each in statement.targets] == [path_of(target)]


def _is_replaced_by(call: Ref, source: Ref) -> bool:
    above = call.frame.scope.index.parents.get(call.node)
    return type(above) is cst.Expr or (type(above) is cst.Assign and _assigns(above, source.node))


def _may_change_in(name: Ref, loop: cst.CSTNode) -> bool:
    """Any use in the loop but uploading it or asking for its size may write to it."""
    index = name.frame.scope.index
    uses = (index.parents[each] for each in index.names[last_name(name.node)] if is_within(name.at(each), loop))
    harmless = {"to", "cuda", *METADATA, *METADATA_METHODS}
    return not all(type(each) is cst.Attribute and each.attr.value in harmless for each in uses)


def _is_set_once(attribute: Ref) -> bool:
    """Only `__init__` assigns it, and nothing in the file writes to it or registers it as a buffer."""
    scope, name = attribute.frame.scope, last_name(attribute.node)
    constructor = _constructor_of(scope)
    if constructor is None or constructor is scope:
        return False
    bindings = constructor.index.bindings.get(f"{constructor.self_name}.{name}", ())
    is_plain = bool(bindings) and all(each.how is How.ASSIGNED for each in bindings)
    return is_plain and not any(_may_write(each, name, constructor) for each in scope.module.naming([name]))


def _may_write(scope: Scope, name: str, constructor: FunctionScope) -> bool:
    calls = scope.index.calls
    if any(literal(arg.value) == name for call in calls for arg in call.args):
        return True  # such as `register_buffer` and `setattr`
    in_place = (
        path_of(receiver) or "" for receiver, method in filter(None, map(method_call, calls)) if method.endswith("_")
    )
    owners = {
        path.partition(f".{name}")[0]
        for path in (*scope.index.bindings, *scope.index.altered, *in_place)
        if path.removesuffix(".data").endswith(f".{name}")
    }
    is_a_sibling = scope.parent is constructor.parent and scope is not constructor
    return bool(owners if is_a_sibling else owners - {"self"})
