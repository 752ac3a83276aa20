"""Merging two conversions into one."""

from __future__ import annotations

from dataclasses import dataclass

import libcst as cst

from torchlint.analysis.transfers.chains import Chain, Shape
from torchlint.analysis.values import calls
from torchlint.analysis.values.classes import is_network
from torchlint.analysis.values.frames import Ref
from torchlint.libraries.tensors import CAST_METHODS, DTYPE_ALIASES, DTYPE_BYTES, EXACT_FACTORIES, RANDOM_FACTORIES
from torchlint.repair import effects, layout
from torchlint.repair.calls import method_span, rewrite_of, tail_text, without_method
from torchlint.repair.devices import Holding, Kind
from torchlint.rule import Fix
from torchlint.source.edits import Edit, Rewrite
from torchlint.source.nodes import NOT_LITERAL, code_of, last_name, literal, path_of, statements, walk

_CONVERSIONS = frozenset({"to", "cuda", *CAST_METHODS})


def _only_converts(statement: Ref) -> bool:
    """Any other call may rebind the device, move the module that has it, or make another GPU the current one."""
    value = statement.at(statement.node.value)  # type: ignore[attr-defined]
    is_a_copy = isinstance(statement.node, cst.Assign) and not any(map(is_network, value.values))
    return effects.is_inert(value) or (is_a_copy and effects.is_inert_method(value, _CONVERSIONS))


@dataclass
class ChainRepair:
    chain: Chain

    @property
    def merged(self) -> str:
        """The one call, from its dot on; for a fresh tensor, the keywords that its factory needs."""
        chain = self.chain
        if chain.shape is Shape.REPEATED:
            return tail_text(chain.first if self._repeats_text else chain.second)
        device, dtype = chain.move.device_text, chain.cast.dtype_text
        if chain.shape is Shape.FRESH:
            return f"device={device}, dtype={dtype}"
        given = chain.move.asks.non_blocking
        non_blocking = code_of(given.node) if given else None
        if chain.shape is Shape.UPLOAD_THEN_CAST and chain.move.asks.is_blocking and not chain.starts_on_gpu:
            non_blocking = "True"
        return f".to({device}, {dtype}{f', non_blocking={non_blocking}' if non_blocking else ''})"

    @property
    def _repeats_text(self) -> bool:
        """If the two name the device differently, the later one decides where the tensor ends up."""
        first, second = self.chain.first, self.chain.second
        return not second.asks.device or first.device_text == second.device_text or first.asks.dtype is not None

    @property
    def is_safe(self) -> bool:
        chain = self.chain
        if not self._keeps_effects:
            return False
        if chain.shape is Shape.REPEATED:
            return self._is_plain_repeat
        number = chain.move.asks.device_argument if last_name(chain.move.node) == "cuda" else None
        if number is not None and literal(number.node) is NOT_LITERAL:
            return False  # only its default is known, and `.to(None)` wouldn't move
        if chain.shape is Shape.FRESH:
            return chain.factory in EXACT_FACTORIES
        if chain.shape is Shape.CAST_THEN_UPLOAD:
            return chain.starts_on_host and chain.move.asks.is_blocking
        if chain.shape is Shape.UPLOAD_THEN_CAST:
            given = chain.move.asks.non_blocking
            return given is not None and given.constant is True
        # Merged, MPS would be asked to cast, and it has no float64.
        dtype = DTYPE_ALIASES.get(written := chain.cast.dtype_text.rpartition(".")[2], written)
        is_narrow = dtype in DTYPE_BYTES and dtype not in ("float64", "complex128")
        return is_narrow and "cpu" in chain.move.device_text

    @property
    def _keeps_effects(self) -> bool:
        """The arguments are dropped or reordered, and the second call moves above the statements between."""
        chain = self.chain
        moved = [*effects.written_arguments(chain.first.call), *effects.written_arguments(chain.second.call)]
        if chain.shape is Shape.FRESH:
            moved += [each for _, each in calls.arguments_of(chain.first.receiver).keywords if each.known is None]
        if chain.spans_statements:
            moved.append(chain.second.receiver)
        return effects.are_inert(moved) and all(map(_only_converts, self._statements_between))

    @property
    def _statements_between(self) -> list[Ref]:
        first, later = self.chain.first.call, self.chain.site
        if not self.chain.spans_statements:
            return []
        blocks = (each for each in later.scope.ancestors(later.node) if type(each) in (cst.IndentedBlock, cst.Module))
        block = statements(next(blocks))
        return [first.at(each) for each in block[block.index(first.site.statement.node) + 1 : block.index(later.node)]]

    @property
    def _is_plain_repeat(self) -> bool:
        """Equal values may be mere defaults, so what is dropped must be written like what stays."""
        first, second = self.chain.first, self.chain.second
        if second.asks.dtype and first.dtype_text != second.dtype_text:
            return False
        if self._repeats_text:
            return not second.asks.device or first.device_text == second.device_text
        kept = second.asks.device_argument  # `.to(None)` wouldn't move
        is_a_device = kept is None or Holding(kept).is_object or Kind.UNKNOWN not in Holding(kept).kinds
        return is_a_device and first.asks.is_blocking and second.asks.is_blocking

    @property
    def removes_a_wait(self) -> bool:
        return self.chain.shape in (Shape.UPLOAD_THEN_CAST, Shape.FRESH) and self.chain.move.asks.is_blocking

    @property
    def _is_mergeable(self) -> bool:
        """The second call's arguments must mean the same when they are evaluated with the first's."""
        chain = self.chain
        if chain.move.asks.device_argument and last_name(chain.move.node) == "cuda":
            numbered = chain.move.asks.device_argument.constant
            if numbered is None:
                return False  # `.cuda(None)` moves, and `.to(None)` doesn't
        target = path_of(chain.second.receiver.node) if chain.spans_statements else None
        return not target or not any(path_of(node) == target for arg in chain.second.node.args for node in walk(arg))

    def _first_edits(self) -> list[Edit]:
        chain = self.chain
        if chain.shape is not Shape.FRESH:
            return [Edit(method_span(chain.first.call.site), self.merged)]
        keywords = {"device": chain.move.device_text, "dtype": chain.cast.dtype_text}
        return [*layout.with_keywords(chain.first.receiver.site, keywords), without_method(chain.first.call.site)]

    def fix(self) -> Fix | None:
        chain = self.chain
        second = (
            layout.without_statement(chain.site) if chain.spans_statements else without_method(chain.second.call.site)
        )
        if second is None or not self._is_mergeable:
            return None
        edits = (*self._first_edits(), second)
        if any("#" in chain.site.source.excerpt(edit.span) for edit in edits):
            return None
        return Fix("merge the two calls", edits, is_safe=self.is_safe)

    def rewrite(self) -> Rewrite | None:
        chain = self.chain
        if not self._is_mergeable:
            return None
        first = chain.first.call.site
        if chain.shape is Shape.FRESH:
            operands = [first.at(arg.value) for arg in cst.ensure_type(chain.first.receiver.node, cst.Call).args]
        else:
            operands = [chain.first.receiver.site]
        rewrite = rewrite_of(first, operands, self._first_edits())
        return rewrite._replace(
            site=(first if chain.spans_statements else chain.second.call.site).location,
            written=rewrite.written + tail_text(chain.second),
            is_random=chain.shape is Shape.FRESH and chain.factory in RANDOM_FACTORIES | {"empty"},
        )
