"""Inputs at and past the limits, under caps on memory and processor time."""

import json
import resource
import subprocess
import weakref

import pytest
from command_line import CHAIN
from notebooks import notebook
from support import command, environment, write

from torchlint.analysis import limits
from torchlint.analysis.files import Project
from torchlint.engine import checking
from torchlint.engine.settings import Configuration
from torchlint.source.file import MAX_BYTES
from torchlint.source.limits import MAX_BRACKETS, MAX_DEPTH, MAX_TOKENS, LimitError, check_limits

NEWER_SYNTAX = 'type A[T = int] = t"a"\n'
SHAPES = {
    "sum": lambda n: "a + " * n + "a",
    "methods": lambda n: "a" + ".b()" * (n // 2),
    "signs": lambda n: "-" * n + "a",
    "lambdas": lambda n: "lambda a, b: " * n + "a",
    "conditions": lambda n: "a if a else " * n + "a",
    "strings": lambda n: '"a" ' * n,
    "field": lambda n: 'f"{' + "a + " * n + 'a}"',
    "sums of sums": lambda n: "(" * 10 + "a" + (" + a" * (n // 10) + ")") * 10,
    "branches": lambda n: "a\nif a: pass" + "\nelif a: pass" * n,
    "calls": lambda n: "f(" * (n * MAX_BRACKETS // MAX_DEPTH) + ")" * (n * MAX_BRACKETS // MAX_DEPTH),
}
MEMORY_BYTES = 1 << 30
"""Address space, half of which is the stack's and the allocator's reserve."""
PROCESSOR_SECONDS = 120


def capped(folder, *arguments):
    """For each file, its findings' codes and messages."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (PROCESSOR_SECONDS, PROCESSOR_SECONDS))

    words = command("--output-format", "json", "--jobs", "1", "--select", "TL101,TL301", *arguments)
    done = subprocess.run(words, cwd=folder, env=environment(), preexec_fn=cap, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "")
    found = {}
    for each in json.loads(done.stdout):
        found.setdefault(each["filename"], []).append(each["message"] if each["code"] == "TL001" else each["code"])
    return found


@pytest.mark.parametrize("shape", SHAPES)
def test_the_nesting_limit_is_where_it_is_said_to_be(shape):
    check_limits(f"x = {SHAPES[shape](MAX_DEPTH - 20)}\n")
    with pytest.raises(LimitError, match="nests deeper than the limit"):
        check_limits(f"x = {SHAPES[shape](MAX_DEPTH + 20)}\n")


@pytest.mark.parametrize(
    "wide",
    [
        "x = [" + "-a.b(1.5), lambda a, b: a, " * MAX_DEPTH + "]",
        "if a: pass\nelif a: pass\n" * 2 * MAX_DEPTH,
        "x = f'''{a}" + "(-" * 2 * MAX_DEPTH + "'''  # " + "(" * MAX_DEPTH,
    ],
    ids=["list", "statements", "text"],
)
def test_long_code_is_not_deep_code(wide):
    check_limits(wide)
    with pytest.raises(LimitError):
        check_limits(f"{wide}\nx = {SHAPES['sum'](MAX_DEPTH + 1)}")


def test_code_just_within_the_limit_is_checked(tmp_path):
    # Python's own parser refuses the other shapes at this depth, in some version.
    shapes = ("sum", "methods", "strings", "sums of sums", "calls")
    files = {f"{name}.py": f"{CHAIN}x = {SHAPES[name](MAX_DEPTH - 100)}\n" for name in shapes}
    assert capped(write(tmp_path, files)) == {name: ["TL301"] for name in files}


def test_code_that_would_crash_libcst_is_refused(tmp_path):
    deep = {name: f"x = {shape(40 * MAX_DEPTH)}\n" for name, shape in SHAPES.items()}
    files = {f"{name}.py": CHAIN + code for name, code in deep.items()}
    files |= {f"newer {name}.py": NEWER_SYNTAX + CHAIN + code for name, code in deep.items()}
    found = capped(write(tmp_path, files))
    assert {name: ["deeper than the limit" in each for each in found[name]] for name in files} == {
        name: [True] for name in files
    }


def test_a_deep_function_or_cell_costs_only_itself(tmp_path):
    deep = f"x = {SHAPES['sum'](MAX_DEPTH + 20)}"
    function = f"def f(rows):\n    {deep}\n    return rows.cuda().cuda()\n"
    found = capped(write(tmp_path, {"a.py": CHAIN + function, "b.ipynb": notebook(CHAIN, deep)}))
    refusal = "code nests deeper than the limit of 2,500 levels"
    assert found == {"a.py": ["TL301", f"function wasn't checked: {refusal}"], "b.ipynb": ["TL301", refusal]}


@pytest.mark.slow
def test_large_files(tmp_path):
    table = "table = [" + "1," * (MAX_BYTES // 3) + "]\n"
    functions = ("def f(a):\n" + f"    g({'a, ' * 20})\n" * 50) * (MAX_TOKENS // 1000)
    refused = {
        "huge.py": "#" * (MAX_BYTES + 1),
        "table.py": table,
        "newer_table.py": NEWER_SYNTAX + table,
    }
    timed = "import time\nt = time.time()\nact(x, table)\nprint(time.time() - t)\n"
    imported = {"deep.py": f"import time\nact = {SHAPES['sum'](10 * MAX_DEPTH)}\n"}
    importer = "".join(f"from {name[:-3]} import *\n" for name in refused | imported) + timed + CHAIN
    outputs = notebook(CHAIN).replace("é".encode(), b"a" * 10 * MAX_BYTES)
    accepted = {"functions.py": functions + CHAIN, "importer.py": importer, "outputs.ipynb": outputs}
    write(tmp_path, {**refused, **imported, **accepted, "code.ipynb": notebook("#" * (MAX_BYTES + 1))})
    too_long = ["code that has to be parsed in one piece is longer than the limit of 250,000 tokens"]
    assert capped(tmp_path, "--exclude", "deep.py") == {
        "huge.py": ["file is larger than the limit of 4 MB"],
        "code.ipynb": ["the notebook's code is larger than the limit of 4 MB"],
        "table.py": too_long,
        "newer_table.py": too_long,
        **{name: ["TL301"] for name in accepted},
    }


TIMED = "net = torch.nn.Linear(2, 2).cuda()\nbegan = time.time()\n{}\nnet(None)\nprint(time.time() - began)\n"
TANGLES = {
    "recursion": "def f(n):\n    return g(n) + f(f(n))\ndef g(n):\n    return f(g(n))\n" + TIMED.format("f(1)"),
    "diamonds": "".join(f"def f{n}(a):\n    return f{n + 1}(a) + f{n + 1}(a + 1)\n" for n in range(60))
    + TIMED.format("f0(1)"),
    "branches": TIMED.format(
        "x = 0\n" + "".join(f"if x > {n}:\n    x = x + net(x)\nelse:\n    x = [x]\n" for n in range(600))
    ),
    "alternatives": TIMED.format(
        "if x:\n    y = 0\n" + "".join(f"elif x == {n}:\n    y = net(y)\n" for n in range(600))
    ),
    "classes": "class A(B):\n    pass\nclass B(A):\n    pass\n" + TIMED.format("A()()"),
    "managers": "def m():\n    if x:\n        yield time.time()\n    else:\n        yield\n"
    + TIMED.format("".join(f"{' ' * n}with m():\n" for n in range(18)) + " " * 18 + "pass"),
    "cycle": "from one import *\n" + TIMED.format("helper(value)"),
}
CYCLE = {
    "one.py": "from two import *\nfrom two import value, helper\n",
    "two.py": "from one import *\nfrom one import value\ndef helper(a):\n from one import helper\n return helper(a)\n",
}


def test_tangled_code_does_not_blow_up(tmp_path):
    files = {f"{name}.py": f"import time, torch\n{text}" for name, text in TANGLES.items()}
    found = capped(write(tmp_path, {**files, **CYCLE}), "--extend-select", "ALL")
    assert found == {name: ["TL101"] for name in files}


def test_earlier_projects_are_freed_once_the_limit_is_reached(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "HELD_LINES", 30)
    script = "import torch\n" + "rows = torch.rand(8).to('cuda').to('cuda')\n" * 20
    paths = [write(tmp_path / f"project{number}", {"train.py": script}) / "train.py" for number in range(6)]
    checker, seen, alive = checking.Engine(Configuration({}, is_isolated=True)), [], []

    def record(path, result):
        assert len(result) == 20
        seen.append(weakref.ref(checker.project_of(path)))
        alive.append(sum(each() is not None for each in seen))

    checker.check_each(paths, record)
    assert alive == [1, 2, 2, 2, 2, 2]


def test_a_project_s_texts_take_room_from_its_trees(tmp_path):
    project = Project(write(tmp_path, {"a.py": "#" * 750_000}))
    assert project.room_for_lines == limits.HELD_LINES
    assert project.mentioning("#")
    project.refresh(tmp_path / "a.py")
    assert project.room_for_lines == limits.HELD_LINES - 1000
