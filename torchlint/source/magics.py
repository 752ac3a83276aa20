"""A notebook cell as plain Python, with its code in the same rows and columns."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal

from torchlint.source.file import Position, Span, TimingMagic
from torchlint.source.lexing import logical_line_end
from torchlint.source.syntax import is_accepted_by_ast

# The body of any other cell magic is another language, a file's content, or runs in another process.
_PYTHON_CELL_MAGICS = frozenset({
    "time", "timeit", "capture", "prun", "debug", "memit", "mprun", "snakeviz", "wandb", "pyspark", "spark", "local",
})  # fmt: skip
_CELL_MAGIC = re.compile(r"([ \t]*)%%(\w+)(?![\w?])|[ \t]*%%!")
_ESCAPE = re.compile(r"[%!?/,;]")
_AUTOMAGIC = re.compile(
    r"(?:alias|autoreload|cat|cd|conda|cp|env|history|less|ll|load|load_ext|ls|mamba|matplotlib|mkdir|more|mv|pip|prun"
    r"|pwd|pylab|reload_ext|reset|rm|rmdir|run|store|time|timeit|uv|who|whos"
    r"|accelerate|apt|apt-get|bash|chmod|curl|echo|export|git|pip3|python3?|sh|source|sudo|tar|torchrun|unzip|wget)"
    r"[ \t]+[^\s=(]"
)
"""With the shell commands that people paste into a cell."""
_PROMPT = re.compile(r"(?:>>>|\.\.\.|In \[\d*\]:| *\.\.\.+:)(?: |$)")
_ASSIGNMENT = re.compile(r"[^=#\n]+=[ \t]*(?=!|%[A-Za-z])")
_TIMING = re.compile(r"(%?(timeit|time))(?:[ \t]+(?:--[\w-]+|-[tcqo]*[nrpv][ \t]*\S+|-[tcqo]+)(?!\S))*(?:[ \t]+|$)")
_OUTPUT = '"".split()'
"""Stands for what a command or a magic returns: it runs anywhere, and tells the analyses nothing."""


@dataclass
class PlainCell:
    """Rows are counted from the top of the cell."""

    lines: list[str]
    timing_magics: list[TimingMagic] = field(default_factory=list)
    masked: dict[int, int | None] = field(default_factory=dict)
    """The rows that belong to a magic, each with the column from which it is as it was written, if there is one."""
    header_rows: int = 0
    """How many rows there are down to the last `%%` line. Nothing may be put above that."""
    is_blanked: bool = False
    has_automagic: bool = False
    """It has prompts, or a magic without its `%`. Whether IPython takes those depends on the other lines."""


def blanked(row_count: int) -> PlainCell:
    return PlainCell([""] * row_count, is_blanked=True)


def plain_cell(text: str) -> PlainCell:
    cell = PlainCell(text.split("\n"))
    _mask_prompts(cell)
    if not _mask_header(cell):
        return blanked(len(cell.lines))
    text = "\n".join(cell.lines)
    row, offset = 1, 0
    while offset < len(text):
        end = logical_line_end(text, offset)
        statement = text[offset:end]
        count = _mask_statement(cell, row, statement) or statement.count("\n") + 1
        for _ in range(count):
            offset = text.find("\n", offset) + 1 or len(text)
        row += count
    return cell


def _starts_python(statement: str) -> bool:
    return is_accepted_by_ast(statement) or statement.partition("#")[0].rstrip().endswith(":")


def _mask_prompts(cell: PlainCell) -> None:
    """In a pasted session, the lines without a prompt are its output."""
    first = next((line for line in cell.lines if line.strip()[:1] not in ("", "#")), "")
    if first.startswith((">>>", "In [")) and _PROMPT.match(first):
        cell.has_automagic = True
        for row, line in enumerate(cell.lines, 1):
            prompt = _PROMPT.match(line)
            cell.lines[row - 1] = " " * prompt.end() + line[prompt.end() :] if prompt else ""
            cell.masked[row] = prompt.end() + 1 if prompt else None


def _name(word: str) -> Literal["time", "timeit"]:
    return "time" if word == "time" else "timeit"


def _mask_header(cell: PlainCell) -> bool:
    """Replace the `%%` lines at the top, and say whether Python follows them."""
    last_row = max((row for row, line in enumerate(cell.lines, 1) if line.strip()), default=1)
    for row, line in enumerate(cell.lines, 1):
        if line.strip()[:1] in ("", "#"):
            continue
        magic = _CELL_MAGIC.match(line)
        if magic is None:
            break
        if magic[2] not in _PYTHON_CELL_MAGICS:
            return False
        cell.lines[row - 1] = f"{magic[1]}pass"
        cell.masked[row], cell.header_rows = None, row
        if magic[2] in ("time", "timeit"):
            set_up = _TIMING.match(line, magic.end(1) + 1) if magic[2] == "timeit" else None
            if set_up and _is_code(line[set_up.end() :]):
                cell.lines[row - 1] = f"{magic[1]}pass;".ljust(set_up.end()) + line[set_up.end() :]
                cell.masked[row] = set_up.end() + 1
            elif "#" in line:
                cell.lines[row - 1] = cell.lines[row - 1].ljust(line.index("#")) + line[line.index("#") :]
                cell.masked[row] = line.index("#") + 1
            word = Span(Position(row, magic.end(1) + 1), Position(row, magic.end() + 1))
            cell.timing_magics.append(TimingMagic(_name(magic[2]), word, last_row, is_cell=True))
    return True


def _is_code(text: str) -> bool:
    return text[:1] not in ("", "#") and is_accepted_by_ast(f"pass; {text}")


def _mask_statement(cell: PlainCell, row: int, statement: str) -> int:
    """Replace the statement at `row` if it is IPython's own syntax, and give the number of rows that it took."""
    line = cell.lines[row - 1]
    code = line.lstrip(" \t")
    margin, target = line[: len(line) - len(code)], ""
    is_help = statement == line and code.rstrip().endswith("?") and "#" not in code
    is_automagic = _AUTOMAGIC.match(code) and not _starts_python(statement.lstrip())
    if not (_ESCAPE.match(code) or is_help or is_automagic):
        assignment = _ASSIGNMENT.match(code)
        if assignment is None or not is_accepted_by_ast(f"{assignment[0]}0"):
            return 0
        target = assignment[0]
    cell.has_automagic |= bool(is_automagic) and "\n" not in "\n".join(cell.lines).strip()
    last = row
    while last < len(cell.lines) and cell.lines[last - 1].endswith("\\"):
        last += 1
    if is_help or not _keep_timed_code(cell, row, last, margin, target):
        cell.lines[row - 1 : last] = [margin + (target + _OUTPUT if target else "pass"), *[""] * (last - row)]
        cell.masked |= dict.fromkeys(range(row, last + 1))
    return last - row + 1


def _keep_timed_code(cell: PlainCell, row: int, last: int, margin: str, target: str) -> bool:
    line = cell.lines[row - 1]
    magic = _TIMING.match(line, len(margin + target))
    if magic is None:
        return False
    # `y = %time f(x)` binds the code's value, and `t = %timeit -o f(x)` the measurement.
    opening = "pass;" + target.rstrip() + "();" * bool(target and magic[2] == "timeit")
    masked = (margin + opening).ljust(magic.end()) + line[magic.end() :]
    code = "\n".join([masked[len(margin) :], *cell.lines[row:last]])
    if len(masked) != len(line) or code.endswith("\\") or not is_accepted_by_ast(code):
        return False
    cell.lines[row - 1] = masked
    cell.masked |= {**dict.fromkeys(range(row, last + 1), 1), row: magic.end() + 1}
    word = Span(Position(row, len(margin) + 1), Position(row, magic.end(1) + 1))
    cell.timing_magics.append(TimingMagic(_name(magic[2]), word, last, is_cell=False))
    return True
