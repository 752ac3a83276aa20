"""Making tensors where they are needed, and moving them less."""

from __future__ import annotations

from itertools import takewhile

import libcst as cst

from torchlint.analysis.execution.repetition import is_rebound_in
from torchlint.analysis.transfers.downloads import EarlyRead
from torchlint.analysis.transfers.elements import ElementRead
from torchlint.analysis.transfers.links import Link, factory_name
from torchlint.analysis.transfers.lists import ListDetour
from torchlint.analysis.transfers.uploads import Upload
from torchlint.analysis.values import calls, devices
from torchlint.analysis.values.frames import Ref
from torchlint.analysis.values.kinds import DType, Tensor, of_kind
from torchlint.libraries.tensors import CAST_METHODS, EXACT_FACTORIES, RANDOM_FACTORIES, TYPED_CONSTRUCTORS
from torchlint.repair import arrays, effects, imports, layout, names
from torchlint.repair.calls import method_span, rewrite_of, tail_text, without_method
from torchlint.rule import Fix
from torchlint.source.edits import Edit, Rewrite, insertion
from torchlint.source.nodes import (
    NOT_LITERAL,
    children,
    code_of,
    keyword_argument,
    last_name,
    literal,
    path_of,
    statements,
    walk,
    words_in,
)

Repair = tuple[Fix | None, Rewrite | None]


def made_on_device(upload: Upload, *, is_timed: bool) -> Repair:
    """There is none where the device can't be named at the factory."""
    link, factory = upload.link, upload.factory
    if factory is None:
        return _all_made_on_device(upload), None
    move, made = upload.call.site, factory.site
    index = link.asks.device_argument if last_name(link.node) == "cuda" else None
    is_own_device = upload.spans_statements and last_name(link.receiver.node) in words_in(link.node)[2:]
    if (index and index.constant is None) or is_own_device:
        return None, None
    name = factory_name(factory) or ""
    edits = layout.with_keywords(made, {"device": link.device_text})
    cast = f".to({link.dtype_text})" if link.dtype_text else ""
    operands = [made.at(arg.value) for arg in cst.ensure_type(made.node, cst.Call).args]
    if upload.spans_statements:
        removal = Edit(method_span(move), cast) if cast else layout.without_statement(move.statement)
        whole = made.at(cst.ensure_type(made.statement.node, cst.Assign).value)
        rewrite = rewrite_of(whole, operands, edits)
        rewrite = rewrite._replace(written=rewrite.written + tail_text(link), corrected=rewrite.corrected + cast)
    else:
        removal = Edit(method_span(move), cast) if cast else without_method(move)
        rewrite = rewrite_of(move, operands, [*edits, removal])
    is_exact = name in {*EXACT_FACTORIES, "full"} or (name == "arange" and _counts_by_one(factory))
    is_safe = (
        is_exact and not is_timed and _suits_any_device(upload) and not (index and literal(index.node) is NOT_LITERAL)
    )
    # The device is now named before the methods' arguments are evaluated, and `non_blocking` is dropped.
    moved = [*effects.written_arguments(upload.call), *_arguments_between(factory, upload)]
    is_safe = is_safe and (len(moved) == 1 or effects.are_inert(moved))
    fix = layout.fix_of("make the tensor on the device", [*edits, removal], move, is_safe=is_safe)
    return fix, rewrite._replace(is_random=name in RANDOM_FACTORIES | {"empty"})


def _all_made_on_device(upload: Upload) -> Fix | None:
    """Unsafe: what is done between the factories and the move then runs on the device, which may round differently."""
    link, move, fresh = upload.link, upload.call.site, upload.fresh
    assert fresh is not None
    device, made = link.asks.device_argument, [each.site for each in fresh.factories]
    is_plain = not device or (path_of(device.node) and last_name(link.node) == "to") or isinstance(device.constant, str)
    if fresh.has_other_operands or not is_plain or not all(names.runs_whenever(move, each) for each in made):
        return None
    if device and (of_kind(device.values, Tensor) or not all(names.holds_at(device.site, each) for each in made)):
        return None
    statement = move.statement.node
    targets = [code_of(each.target) for each in statement.targets] if type(statement) is cst.Assign else []
    if link.dtype_text:
        removal: Edit | None = Edit(method_span(move), f".to({link.dtype_text})")
    elif targets == [code_of(link.receiver.node)] and getattr(statement, "value", None) is move.node:
        is_in_the_same_block = all(names.runs_whenever(each, move) for each in made)
        removal = layout.without_statement(move.statement) if is_in_the_same_block else None
    else:
        removal = without_method(move)
    edits = [edit for each in made for edit in layout.with_keywords(each, {"device": link.device_text})]
    return layout.fix_of("make the tensor on the device", [*edits, removal], move, is_safe=False)


def _arguments_between(inner: Ref, upload: Upload) -> list[Ref]:
    """Those of the methods that are called on `inner`'s result before it is uploaded."""
    statement, move = inner.site.statement.node, upload.call.node
    above = takewhile(
        lambda each: each not in (statement, move), (inner.node, *inner.frame.scope.ancestors(inner.node))
    )
    methods = (inner.at(each) for each in above if isinstance(each, cst.Call) and each is not inner.node)
    return [argument for each in methods for argument in effects.written_arguments(each)]


def _suits_any_device(upload: Upload) -> bool:
    """MPS has no float64, which the code may use on the host and cast away. A 16-bit range rounds differently."""
    assert upload.factory is not None
    given = calls.arguments_of(upload.factory).get("dtype")
    dtype = devices.dtype_named_by(given)
    if factory_name(upload.factory) == "arange" and given and dtype in ("float16", "bfloat16"):
        return False
    methods = {last_name(each) for each in upload.factory.frame.scope.ancestors(upload.factory.node)} & {*CAST_METHODS}
    may_be_double = "double" in methods or (given is not None and dtype in (None, "float64", "complex128"))
    return not (may_be_double and (upload.link.dtype_text or methods - {"double"}))


def _counts_by_one(call: Ref) -> bool:
    """A fractional step can round differently on the GPU."""
    arguments = calls.arguments_of(call)
    step = arguments.get("step", 2)
    return not arguments.is_open and (step is None or isinstance(step.constant, int))


def widened_on_device(upload: Upload) -> Repair:
    cast, link, move = upload.widening, upload.link, upload.call.site
    assert cast is not None
    source = cast.site.at(cst.ensure_type(cst.ensure_type(cast.node, cst.Call).func, cst.Attribute).value)
    if cast == upload.call:
        edits = [Edit(method_span(move), f".to({link.device_text}).to({link.dtype_text})")]
    else:
        widening = move.source.excerpt(method_span(cast.site))
        edits = [without_method(cast.site), insertion(move.span.end, widening)]
    between, own = _arguments_between(cast, upload), effects.written_arguments(cast)
    is_safe = (
        (not own or effects.are_inert([*own, *between, *effects.written_arguments(upload.call)]))
        and all(names.holds_at(each.site, move) for each in own)
        and not any(of_kind(each.values, DType) for each in between)  # `.view(dtype)` would read other bytes
    )
    fix = layout.fix_of("upload first, then cast", edits, move, is_safe=is_safe)
    if cast.site.statement == move.statement:
        return fix, rewrite_of(move, [source], edits)
    whole = move.at(cst.ensure_type(cast.site.statement.node, cst.Assign).value)
    rewrite = rewrite_of(whole, [source], edits[:1])
    return fix, rewrite._replace(
        written=rewrite.written + tail_text(link), corrected=rewrite.corrected + tail_text(link) + edits[1].content
    )


def uploaded_once(upload: Upload) -> Fix | None:
    """Unsafe: every step then shares one copy, which none may change."""
    site, repetition = upload.call.site, upload.needless_repetition
    loop = repetition.loop if repetition else None
    if (
        loop is None
        or loop.frame is not upload.call.frame
        or is_rebound_in(upload.call, loop.node)
        or not names.is_bound_at(site, loop.site)
        or "\n" in site.text
    ):
        return None
    name = names.unused(f"{last_name(upload.link.receiver.node)}_on_device", site)
    edits = [layout.lines_before(loop.site, f"{name} = {site.text}"), Edit(site.span, name)]
    return layout.fix_of("upload it once, before the loop", edits, site, is_safe=False)


def built_from_arrays(detour: ListDetour) -> Repair:
    """Without a dtype of its own, the tensor would take the array's rather than that of Python's numbers."""
    call, data = detour.call.site, detour.data.site
    dtype = TYPED_CONSTRUCTORS.get(detour.builder.rpartition(".")[2])
    has_dtype = dtype is not None or keyword_argument(cst.ensure_type(call.node, cst.Call), "dtype") is not None
    if detour.array is not None and (not has_dtype or of_kind(detour.array.values, Tensor)):
        return None, None
    numpy = imports.spelled("numpy", call, alias="np") or imports.spelled("numpy", call)
    span, fix = layout.outer_span(data), None
    order = ', order="C"' if detour.array else ""
    if numpy is not None:
        # As the lists did, `numpy.array` makes a copy that can be written to, with its rows in order.
        edits = [insertion(span.start, f"{numpy.text}.array("), insertion(span.end, f"{order})")]
        if detour.array is not None:
            edits.insert(1, without_method(data))
        is_safe = numpy.is_safe and arrays.gives_the_same_tensor(detour)
        fix = layout.fix_of("build it from one array", [*numpy.edits, *edits], call, is_safe=is_safe)
    operand = detour.array.site if detour.array else data
    listed = "_0.tolist()" if detour.array else "_0"
    whole = rewrite_of(call, [data], [])
    joined = f"__import__('numpy').array(_0{order})"
    written, corrected = (whole.written.replace("_0", each, 1) for each in (listed, joined))
    return fix, Rewrite(call.location, (operand.text,), written, corrected)


def awaited_download(early: EarlyRead) -> Fix | None:
    """A blocking download needs no name for its device or its stream, and runs without a GPU."""
    flag = calls.arguments_of(early.download).get("non_blocking", 1)
    site = early.download.site
    if flag is None or code_of(flag.node) != "True":
        return None
    return layout.fix_of("make the download block", [Edit(flag.site.span, "False")], site, is_safe=False)


def without_call(ref: Ref, *, is_safe: bool) -> Fix | None:
    call = ref.site
    statement = call.statement
    if not isinstance(statement.node, cst.Expr) or statement.node.value is not call.node:
        return None
    block = next(each for each in call.scope.ancestors(statement.node) if isinstance(each, (cst.BaseSuite, cst.Module)))
    others = [each for each in statements(block) if code_of(each).strip() != code_of(statement.node).strip()]
    branch = call.scope.index.parents.get(block)
    if not others and isinstance(branch, cst.If) and _only_asks_for_gpu(ref.at(branch)):
        outer = call.scope.index.parents[branch]
        statement, others = call.at(branch), [each for each in statements(outer) if each is not branch]
    has_more = not all(_may_go_too(ref.at(each)) for each in others)
    edit = (layout.without_statement(statement) if has_more else None) or Edit(statement.span, "pass")
    is_safe = is_safe and effects.are_inert(map(ref.at, children(ref.node)))
    return layout.fix_of("remove the call", [edit], call, is_safe=is_safe)


def _may_go_too(statement: Ref) -> bool:
    """Whether it only empties the cache. Its own fix and this one would together leave the block empty."""
    node = statement.node
    if isinstance(node, cst.If):
        return _only_asks_for_gpu(statement) and all(_may_go_too(statement.at(each)) for each in statements(node.body))
    return isinstance(node, cst.Expr) and statement.frame.scope.module.imported_name(node.value) == "empty_cache"


def _only_asks_for_gpu(branch: Ref) -> bool:
    node, text = cst.ensure_type(branch.node, cst.If), branch.site.text
    asks = isinstance(node.test, cst.Call) and last_name(node.test) == "is_available"
    is_plain = node.orelse is None and text.startswith("if") and "#" not in text
    return asks and is_plain and effects.is_inert(branch.at(node.test))


def totals_on_device(reads: list[Ref]) -> Fix | None:
    """Unsafe: the total becomes a tensor, which whatever uses it later must accept."""
    edits = [Edit(method_span(each.site), ".detach()") for each in reads]
    return layout.fix_of("add up on the GPU", edits, reads[0].site, is_safe=False)


def assigned_back(link: Link) -> Fix | None:
    """Unsafe: the code after it then runs on the other device."""
    site, receiver = link.call.site, link.receiver.site
    is_own = (
        not isinstance(receiver.node, cst.Name)
        or bool(site.scope.has_local(receiver.text))
        or site.scope.parent is None
    )
    edits = [insertion(site.statement.span.start, f"{receiver.text} = ")]
    return layout.fix_of("assign the result", edits, site, is_safe=False) if is_own else None


def downloaded_once(found: ElementRead) -> Fix | None:
    """Unsafe: the loop may read only a few elements of a large tensor."""
    tensor, loop = found.tensor.site, found.loop.site
    if not isinstance(loop.node, cst.For):
        return None
    if loop.node.iter is tensor.node or loop.node.iter in tensor.scope.ancestors(tensor.node):
        uses = sum(
            type(each) is cst.Name and each.value == words_in(loop.node.target)[-1] for each in walk(loop.node.body)
        )
        edits = [insertion(tensor.span.end, ".cpu()") if uses == 1 else None]
    else:
        name = names.unused(f"{last_name(tensor.node)}_cpu", tensor)
        is_there = names.is_bound_at(tensor, loop)
        edits = [
            layout.lines_before(loop, f"{name} = {tensor.text}.cpu()") if is_there else None,
            Edit(tensor.span, name),
        ]
    return layout.fix_of("download it before the loop", edits, tensor, is_safe=False)
