"""Findings follow what the code does, not how it is written or which files are named."""

import ast
import builtins
import io
import symtable
import tokenize
from collections import Counter
from functools import partial
from random import Random

import pytest
from support import CASES, copy_case, lint, write

pytestmark = pytest.mark.slow

# In a fragment, names are all the evidence there is.
PROGRAMS = [case for case in CASES if "pasted" not in case]


def summary(diagnostics, root):
    return Counter((each.site.path.relative_to(root), each.code, each.severity) for each in diagnostics)


@pytest.mark.parametrize("case", CASES)
def test_triggers_hide_nothing(tmp_path, case):
    copy_case(case, tmp_path)
    assert lint(tmp_path, use_triggers=False) == lint(tmp_path)


def test_a_timer_that_its_trigger_hid_would_be_noticed(tmp_path, monkeypatch):
    copy_case("unsynchronized_timer/num_iters_name_bad.py", tmp_path)
    monkeypatch.setattr("torchlint.analysis.timing.clock_names.mentions_clock", lambda text: False)
    assert (len(lint(tmp_path, use_triggers=False)), len(lint(tmp_path))) == (1, 0)


@pytest.mark.parametrize("case", [case for case in CASES if not case.endswith(".py")])
def test_a_file_alone_has_the_findings_it_has_in_its_project(tmp_path, case):
    whole = lint(copy_case(case, tmp_path))
    for path in tmp_path.rglob("*.py"):
        alone = lint(path)
        assert [each for each in alone if each.site.path == path] == [each for each in whole if each.site.path == path]
        assert all(each in whole for each in alone)


def test_a_collate_move_is_reported_from_either_file_and_only_once(tmp_path):
    (finding,) = lint(copy_case("cuda_in_collate/collate_assigned_later_bad", tmp_path), select=["TL201"])
    assert finding.site.path.name == "shipping.py"
    assert (
        lint(tmp_path / "embedder.py", select=["TL201"])
        == lint(tmp_path / "shipping.py", select=["TL201"])
        == [finding]
    )


BAIT = [
    "TODO: shard with get_worker_info()", "torch.cuda.synchronize()", "sampler.set_epoch(epoch)", "warm-up, cold start",
    "os.environ['CUDA_LAUNCH_BLOCKING'] = '1'", "set_start_method('spawn')", "began = time.time()", "super()",
    "random.random()", "def test_it(): pytest.fixture", "loss.backward()", "x.cpu().numpy().item()", "uint8",
    "locals()",
    "torch.cuda.set_device(1)", "global model", "cache", "DataLoader(collate_fn=collate, num_workers=2)", "Lightning",
]  # fmt: skip
UNUSED = [
    "accelerate",
    "datasets",
    "pytest",
    "unittest",
    "tensorflow",
    "dgl",
    "lightning",
    "triton",
    "argparse",
    "torch",
]


def with_distractions(text, random):
    """Comments and docstrings that read like evidence, among them the file's own code, and unused imports."""
    tree = ast.parse(text)
    bait = [*BAIT, *filter(None, map(str.strip, text.splitlines()))]
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, ast.FunctionDef, ast.ClassDef)):
            lines = random.choices(BAIT, k=5) + random.choices(bait, k=random.choice([1, 200]))
            node.body[: bool(ast.get_docstring(node))] = [ast.Expr(ast.Constant("\n".join(lines)))]
    unused = (f"import {each} as unused_{each}" for each in random.sample(UNUSED, 5))
    tree.body += ast.parse("\n".join(unused)).body
    code = ast.unparse(tree)
    ends = {
        each.start[0] for each in tokenize.generate_tokens(io.StringIO(code).readline) if each.type == tokenize.NEWLINE
    }
    return "\n".join(
        line + f"  # {random.choice(bait)}" * (row in ends) for row, line in enumerate(code.split("\n"), 1)
    )


@pytest.mark.parametrize("case", CASES)
def test_comments_docstrings_and_unused_imports_change_no_finding(tmp_path, case):
    before = summary(lint(copy_case(case, tmp_path), select=["ALL"]), tmp_path)
    originals = {path: path.read_text() for path in tmp_path.rglob("*.py")}
    for seed in range(2):
        for path, text in originals.items():
            path.write_text(with_distractions(text, Random(f"{case} {path.name} {seed}")))
        assert summary(lint(tmp_path, select=["ALL"]), tmp_path) == before, seed


def reformatted(text):
    return ast.unparse(ast.parse(text))


def spread_over_lines(text):
    import libcst as cst

    class Spread(cst.CSTTransformer):
        def visit_FormattedString(self, node):
            return False

        def leave_Call(self, original, updated):
            return updated.with_changes(
                whitespace_before_args=cst.ParenthesizedWhitespace(), whitespace_after_func=cst.SimpleWhitespace(" ")
            )

    return cst.parse_module(text).visit(Spread()).code


def with_variables_renamed(text, imported_elsewhere=()):
    """Every name that is only ever assigned, in functions and in the module, becomes `v0`, `v1` and so on."""
    assigned, kept, tables = set(), {*dir(builtins), *imported_elsewhere}, [symtable.symtable(text, "", "exec")]
    while tables:
        table = tables.pop()
        tables += table.get_children()
        for symbol in table.get_symbols():
            is_interface = (
                symbol.is_parameter() or symbol.is_imported() or symbol.is_namespace() or table.get_type() == "class"
            )
            (kept if is_interface else assigned if symbol.is_assigned() else set()).add(symbol.get_name())
    tree = ast.parse(text)
    quoted = " ".join(
        node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and "(" in str(node.value)
    )
    names = {name: f"v{at}" for at, name in enumerate(sorted(assigned - kept)) if name not in quoted}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
        elif isinstance(node, (ast.Global, ast.Nonlocal)):
            node.names = [names.get(name, name) for name in node.names]
    return ast.unparse(tree)


def with_imports_aliased(text):
    tree, names = ast.parse(text), {}
    for node in ast.walk(tree):
        is_quoted = isinstance(node, ast.alias) and f"; {node.name}." in text
        if isinstance(node, ast.alias) and node.name.isidentifier() and not is_quoted:
            node.asname = names.setdefault(node.asname or node.name, f"m{len(names)}")
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
    return ast.unparse(tree)


@pytest.mark.parametrize("case", PROGRAMS)
def test_rewriting_changes_no_finding(tmp_path, case):
    before = summary(lint(copy_case(case, tmp_path)), tmp_path)
    originals = {path: path.read_text() for path in tmp_path.rglob("*.py")}
    nodes = [node for text in originals.values() for node in ast.walk(ast.parse(text))]
    imported = {node.name for node in nodes if isinstance(node, ast.alias)}
    renamed = partial(with_variables_renamed, imported_elsewhere=imported)
    for rewrite in (reformatted, spread_over_lines, renamed, with_imports_aliased):
        for path, text in originals.items():
            if path.name != "__init__.py":
                path.write_text(rewrite(text))
        assert summary(lint(tmp_path), tmp_path) == before, rewrite


@pytest.mark.parametrize(
    ("case", "helpers"),
    [
        ("unsynchronized_timer/clocks.py", ["Watch", "Lazy", "section", "average", "ByDevice"]),
        ("unsynchronized_timer/waits.py", ["accuracy", "Detector", "Refiner"]),
        (
            "heavy_dataset_no_workers/samples.py",
            ["Arrays", "ReadUpFront", "Remembered", "Memoized", "OnTheCard", "Recipe", "loader_for"],
        ),
        ("cuda_in_collate/collates.py", ["stack_on", "stack_here", "stacker", "Padder", "Batch"]),
        ("unsynchronized_timer/stopwatch_decorator_bad.py", ["stopwatch"]),
        ("unsynchronized_timer/stopwatch_decorator_ok.py", ["stopwatch"]),
        ("unsynchronized_timer/sync_wrong_device_bad.py", ["wait_for"]),
        ("unsynchronized_timer/sync_wrong_device_ok.py", ["wait_for"]),
    ],
)
def test_moving_helpers_to_another_file_changes_no_finding(tmp_path, case, helpers):
    before = Counter((each.code, each.severity, each.site.lines[0].strip()) for each in lint(copy_case(case, tmp_path)))
    (path,) = tmp_path.glob("*.py")
    text = path.read_text()
    statements = ast.parse(text).body
    moved = [ast.unparse(each) for each in statements if isinstance(each, (ast.Import, ast.ImportFrom))]
    lines = text.splitlines()
    for node in (each for each in statements if getattr(each, "name", None) in helpers):
        first = min(each.lineno for each in (node, *node.decorator_list)) - 1
        moved += lines[first : node.end_lineno]
        lines[first : node.end_lineno] = [f"from elsewhere import {node.name}"] + [""] * (node.end_lineno - first - 1)
    write(tmp_path, {path.name: "\n".join(lines).encode(), "elsewhere.py": "\n".join(moved).encode()})
    assert Counter((each.code, each.severity, each.site.lines[0].strip()) for each in lint(tmp_path)) == before


@pytest.mark.parametrize(
    "start", ["rows=[]", "rows: list = []", "rows, count = [], 0", "count, rows = 0, []", "(rows, count) = ([], 0)"]
)
def test_a_list_of_arrays_is_found_however_it_is_started(tmp_path, start):
    code = f"import numpy, torch\n{start}\nrows.append(numpy.ones(9))\ntorch.tensor(rows)\n"
    assert [each.code for each in lint(write(tmp_path, {"batch.py": code}))] == ["TL303"]
