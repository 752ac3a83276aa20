"""The positions that libcst's `PositionProvider` gives, which takes several times as long as parsing.

This prints the module once and notes only each node's token numbers. It uses libcst's private printing protocol, so a
test compares the two.
"""

from __future__ import annotations

from bisect import bisect_right
from itertools import accumulate

import libcst as cst
from libcst._nodes.internal import CodegenState


class _Recorder(CodegenState):
    def __init__(self, module: cst.Module) -> None:
        super().__init__(module.default_indent, module.default_newline)
        self.ranges: dict[cst.CSTNode, tuple[int, int]] = {}
        self._starts: list[int] = []
        self._open: list[tuple[cst.CSTNode, int, cst.CSTNode | None, cst.CSTNode | None]] = []

    def before_codegen(self, node: cst.CSTNode) -> None:
        self._starts.append(len(self.tokens))

    def after_codegen(self, node: cst.CSTNode) -> None:
        self.ranges.setdefault(node, (self._starts.pop(), len(self.tokens)))

    def record_syntactic_position(  # type: ignore[override]
        self, node: cst.CSTNode, *, start_node: cst.CSTNode | None = None, end_node: cst.CSTNode | None = None
    ) -> _Recorder:
        self._open.append((node, len(self.tokens), start_node, end_node))
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, *_: object) -> None:
        node, start, start_node, end_node = self._open.pop()
        if error_type is None:
            start = start if start_node is None else self.ranges[start_node][0]
            self.ranges[node] = start, len(self.tokens) if end_node is None else self.ranges[end_node][1]


class Printed:
    """A module as libcst prints it."""

    def __init__(self, module: cst.Module) -> None:
        recorder = _Recorder(module)
        module._codegen(recorder)
        self.lines = "".join(recorder.tokens).split("\n")
        self._ranges = recorder.ranges
        self._token_offsets = list(accumulate(map(len, recorder.tokens), initial=0))
        self._line_offsets = list(accumulate((len(line) + 1 for line in self.lines), initial=0))

    def range_of(self, node: cst.CSTNode) -> tuple[tuple[int, int], tuple[int, int]]:
        """The line and column of the node's start and end, from 0."""
        start, end = self._ranges[node]
        return self._position(start), self._position(end)

    def _position(self, token: int) -> tuple[int, int]:
        offset = self._token_offsets[min(token, len(self._token_offsets) - 1)]
        line = bisect_right(self._line_offsets, offset) - 1
        return line, offset - self._line_offsets[line]
