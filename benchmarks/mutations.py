"""Mistakes to put into correct code. Their sites are found with `ast`, so torchlint has no say in which are made."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

CLOCK = re.compile(r"\b(time|perf_counter|monotonic|default_timer)(_ns)?\(\)")
READER = re.compile(r"(Image\.open|imread|np\.load|torchaudio\.load|librosa\.load|read_image|VideoReader)$")
TENSOR_MAKER = re.compile(r"^torch\.(stack|cat|from_numpy|tensor|as_tensor|(Long|Float)Tensor)$|pad_sequence$")
MOVE = re.compile(r"\.cuda\(|(\.to\(|device=)([\w.]*\bdevice\b|'cuda)")
DEVICE = re.compile(r"(.*\.)?device$|'cuda.*'$")


class Script(NamedTuple):
    path: Path
    text: str
    tree: ast.Module


class Mutant(NamedTuple):
    script: Script
    row: int
    """Where to look. A new finding counts anywhere in the file, since a helper's is reported where it is used."""
    text: str


class Repository:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.scripts = []
        for path in sorted(root.rglob("*.py")):
            if path.is_file() and not {"test", "tests"} & {*path.relative_to(root).parts}:
                text = path.read_text("utf-8-sig", "replace")
                try:
                    self.scripts.append(Script(path, text, ast.parse(text)))
                except (SyntaxError, ValueError, RecursionError):
                    continue

    @cached_property
    def definitions(self) -> dict[str, list[ast.ClassDef | ast.FunctionDef]]:
        found = defaultdict(list)
        for script in self.scripts:
            for node in script.tree.body:
                if isinstance(node, (ast.ClassDef, ast.FunctionDef)):
                    found[node.name].append(node)
        return found

    @cached_property
    def collated_in(self) -> dict[str, set[Path]]:
        """The files whose loaders collate with a function or class, by its name."""
        found = defaultdict(set)
        for script in self.scripts:
            for value in filter(None, (_keyword(call, "collate_fn") for call in _loaders(script))):
                for each in _assigned(script, value) or [value]:
                    found[_last_name(each.func if isinstance(each, ast.Call) else each)].add(script.path)
        return found

    def reads_files(self, name: str, depth: int = 2) -> bool:
        """Whether every definition of this name is a dataset that reads a file for each sample, or makes one."""
        if name not in self.definitions:
            return name == "ImageFolder"
        return all(self._reads_files(each, depth) for each in self.definitions[name])

    def _reads_files(self, node: ast.ClassDef | ast.FunctionDef, depth: int) -> bool:
        if isinstance(node, ast.ClassDef):
            return any(_calls(each, READER) for each in node.body if getattr(each, "name", "") == "__getitem__")
        return depth > 0 and any(self.reads_files(_last_name(each.func), depth - 1) for each in _calls(node, "."))


def waits(repository: Repository, script: Script) -> Iterator[Mutant]:
    """a function's or a script's `synchronize()` calls are taken out, where one stands just before a stopping clock"""
    if "synchronize" not in script.text:
        return
    lines = script.text.split("\n")
    functions = [node for node in ast.walk(script.tree) if isinstance(node, ast.FunctionDef)]
    top_level = [node for node in script.tree.body if not isinstance(node, (ast.FunctionDef, ast.ClassDef))]
    for body in (top_level, *(each.body for each in functions if not each.name.startswith("test_"))):
        found = _statements(body, r"^torch\.(cuda|accelerator)\.synchronize$")
        rows = (row for node in body for row in range(node.lineno, node.end_lineno + 1))
        clocks = [row for row in rows if CLOCK.search(lines[row - 1].partition("#")[0])]
        if stops := [row for row in clocks[1:] if any(0 < row - wait.end_lineno <= 2 for wait in found)]:
            yield Mutant(script, stops[0], _replaced(script, dict.fromkeys(found, "pass")))


def epochs(repository: Repository, script: Script) -> Iterator[Mutant]:
    """a file's `set_epoch` calls on samplers are taken out, where it makes a `DistributedSampler`"""
    if "DistributedSampler(" in script.text and (found := _statements(script.tree.body, r"(?i)sampler.*\.set_epoch$")):
        yield Mutant(script, found[0].lineno, _replaced(script, dict.fromkeys(found, "pass")))


def workers(repository: Repository, script: Script) -> Iterator[Mutant]:
    """a loader's `num_workers` becomes 0, where its dataset is made in that file and reads a file for each sample"""
    for call in _loaders(script):
        count, dataset = _keyword(call, "num_workers"), _keyword(call, "dataset") or next(iter(call.args), None)
        if count is None or dataset is None or ast.unparse(count) == "0":
            continue
        made = [each for each in (dataset, *_assigned(script, dataset)) if isinstance(each, ast.Call)]
        if made and all(repository.reads_files(_last_name(each.func)) for each in made):
            yield Mutant(script, call.lineno, _replaced(script, {count: "0"}))


def collates(repository: Repository, script: Script) -> Iterator[Mutant]:
    """`.cuda()` is put after a `torch.stack` or the like, in a function or object that a loader collates with"""
    for node in script.tree.body:
        name = getattr(node, "name", None)
        users = repository.collated_in.get(name, ())
        if users and (script.path in users or len(repository.definitions[name]) == 1):
            parts = [each for each in node.body if getattr(each, "name", "__call__") == "__call__"]
            if any(MOVE.search(ast.unparse(each)) for each in parts):
                continue  # it has the mistake already
            for made in [call for each in parts for call in _calls(each, TENSOR_MAKER)][-1:]:
                yield Mutant(script, made.lineno, _replaced(script, {made: f"{ast.unparse(made)}.cuda()"}))


def chains(repository: Repository, script: Script) -> Iterator[Mutant]:
    """a tensor's `.to(device, dtype=...)` is split into a move and a cast"""
    calls = _calls(script.tree, r"\.to$") if "dtype=" in script.text else []
    in_place = {each.value for each in _statements(script.tree.body, r"\.to$")} if calls else set()  # so on a module
    for call in (each for each in calls if each not in in_place):
        device, dtype = _keyword(call, "device") or next(iter(call.args), None), _keyword(call, "dtype")
        is_plain = device and dtype and len(call.args) + len(call.keywords) == 2 and DEVICE.match(ast.unparse(device))
        if is_plain and _is_a_tensor(call.func.value):
            split = f"{ast.unparse(call.func)}({ast.unparse(device)}).to({ast.unparse(dtype)})"
            yield Mutant(script, call.lineno, _replaced(script, {call: split}))


class Kind(NamedTuple):
    code: str
    make: Callable[[Repository, Script], Iterator[Mutant]]


KINDS = {
    "wait": Kind("TL101", waits),
    "collate": Kind("TL201", collates),
    "workers": Kind("TL203", workers),
    "set-epoch": Kind("TL206", epochs),
    "chain": Kind("TL301", chains),
}


def _replaced(script: Script, texts: dict[ast.AST, str]) -> str:
    """Later statements keep their rows."""
    lines = script.text.encode().split(b"\n")
    for node in sorted(texts, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        first, last = node.lineno - 1, node.end_lineno - 1
        text = texts[node] + "\n" * (last - first)
        if isinstance(node, ast.expr) and last > first:
            text = f"({text})"
        changed = lines[first][: node.col_offset] + text.encode() + lines[last][node.end_col_offset :]
        lines[first : last + 1] = changed.split(b"\n")
    return b"\n".join(lines).decode()


def _calls(scope: ast.AST, pattern: str | re.Pattern[str]) -> list[ast.Call]:
    calls = (node for node in ast.walk(scope) if isinstance(node, ast.Call))
    return sorted((each for each in calls if re.search(pattern, ast.unparse(each.func))), key=lambda each: each.lineno)


def _statements(body: Iterable[ast.stmt], pattern: str) -> list[ast.Expr]:
    found = (node for each in body for node in ast.walk(each) if isinstance(node, ast.Expr))
    calls = (each for each in found if isinstance(each.value, ast.Call))
    return [each for each in calls if re.search(pattern, ast.unparse(each.value.func))]


def _loaders(script: Script) -> list[ast.Call]:
    """MXNet and Paddle have a `DataLoader` too."""
    is_possible = "DataLoader" in script.text and not re.search(r"(?m)^(import|from) (mxnet|paddle)\b", script.text)
    return _calls(script.tree, r"\bDataLoader$") if is_possible else []


def _assigned(script: Script, variable: ast.expr) -> list[ast.expr]:
    assignments = (node for node in ast.walk(script.tree) if isinstance(node, ast.Assign))
    return [each.value for each in assignments if ast.unparse(variable) in map(ast.unparse, each.targets)]


def _keyword(call: ast.Call, name: str) -> ast.expr | None:
    return next((each.value for each in call.keywords if each.arg == name), None)


def _last_name(node: ast.expr) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _is_a_tensor(node: ast.expr) -> bool:
    """Only the expression itself is read, since a variable may as well hold a module."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        is_reshaped = node.func.attr in ("unsqueeze", "squeeze", "view", "reshape", "permute", "contiguous")
        return is_reshaped or bool(re.fullmatch(r"torch\.(?!load)[a-z_]+", ast.unparse(node.func)))
    return isinstance(node, (ast.BinOp, ast.Subscript))
