"""A script that was exported from a notebook, or that has `# %%` cells, and still holds IPython's own lines."""

from __future__ import annotations

import re
from itertools import pairwise

from torchlint.source import magics
from torchlint.source.edits import Edit
from torchlint.source.file import SourceFile
from torchlint.source.syntax import is_accepted_by_ast, syntax_problem

_CELL_START = re.compile(r"#\s*(?:%%|In ?\[[\d ]*\]|<codecell>|COMMAND -{3})")


class Script(SourceFile):
    def __init__(self, plain: SourceFile) -> None:
        super().__init__(plain.path, plain.raw, plain.encoding, plain.decoded)
        self._written = plain.lines
        self._masked: set[int] = set()
        starts = [0, *(at for at, line in enumerate(self._written) if at and _CELL_START.match(line))]
        lines: list[str] = []
        for above, end in pairwise([*starts, len(self._written)]):
            cell = magics.plain_cell("\n".join(self._written[above:end]))
            lines += cell.lines
            self._masked |= {above + row for row in (range(1, end - above + 1) if cell.is_blanked else cell.masked)}
            self.timing_magics += tuple(each.lowered(above) for each in cell.timing_magics)
        self.text = "\n".join(lines)

    def written_lines(self, first: int, last: int) -> list[str]:
        return self._written[first - 1 : last]

    def is_clear_of_magics(self, edit: Edit) -> bool:
        """Whole lines may go above one."""
        start, end = edit.span
        is_above = start == end and start.column == 1 and edit.content.endswith("\n")
        is_timed = any(each.span.start.row == start.row for each in self.timing_magics)
        return (is_above and not is_timed) or self._masked.isdisjoint(range(start.row, end.row + 1))


def as_script(plain: SourceFile) -> SourceFile:
    """Only where that makes Python of what wasn't. Otherwise the error is the file's own, as in `y = !x`."""
    if is_accepted_by_ast(plain.text):
        return plain
    script = Script(plain)
    changed = (written for written, line in zip(plain.lines, script.lines, strict=True) if written != line)
    is_exported = any(each.lstrip().startswith(("!", "%")) for each in changed) or any(
        map(_CELL_START.match, plain.lines)
    )
    return script if is_exported and script.text != plain.text and syntax_problem(script.text) is None else plain
