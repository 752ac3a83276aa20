"""Work is counted, not timed, so that evaluating or parsing something again shows on any machine."""

from collections import Counter

import pytest
from support import lint, write

from torchlint.analysis import files as project_files
from torchlint.analysis.queries import Queries
from torchlint.source.tree import Chunk

HELPER = "import torch\nnet = torch.nn.Linear(2, 2).cuda()\ndef step(rows):\n" + "    rows = rows + 1\n" * 60
HELPER += "    return net(rows)\n"


@pytest.fixture
def work(monkeypatch):
    counts, compute, parse = Counter(), Queries._compute, Chunk.__init__

    def counted_compute(*arguments):
        counts["queries"] += 1
        return compute(*arguments)

    def counted_parse(chunk, source, lines, rows, **options):
        counts[source.path.name] += len(lines)
        parse(chunk, source, lines, rows, **options)

    monkeypatch.setattr(Queries, "_compute", counted_compute)
    monkeypatch.setattr(Chunk, "__init__", counted_parse)

    def measure(folder, files, **options):
        counts.clear()
        assert lint(write(folder, files), **options)
        return counts.copy()

    return measure


def script(timers):
    timer = "began = time.time()\nstep(rows)\nprint(time.time() - began)\n"
    return "import time, torch\nfrom helper import step\nrows = torch.rand(2).cuda()\n" + timer * timers


def test_a_function_is_not_evaluated_again_for_each_call(tmp_path, work):
    one, many = (work(tmp_path / str(n), {"helper.py": HELPER, "a.py": script(n)})["queries"] for n in (1, 21))
    assert (many - one) / 20 < one / 3


def test_calls_that_fan_out_cost_their_depth(tmp_path, work):
    def layers(depth):
        calls = "".join(f"def f{n + 1}(rows):\n    return f{n}(f{n}(rows))\n" for n in range(depth))
        return {"helper.py": f"{HELPER.replace('def step', 'def f0')}{calls}step = f{depth}\n", "a.py": script(1)}

    shallow, deep = (work(tmp_path / str(depth), layers(depth))["queries"] for depth in (6, 12))
    assert deep < 2.5 * shallow


def test_rules_share_their_answers(tmp_path, work):
    files = {"helper.py": HELPER, "a.py": script(1)}
    alone, together = (work(tmp_path, files, select=each)["queries"] for each in (["TL101"], ["TL1"]))
    assert together < 1.3 * alone


def test_a_module_is_parsed_once_and_only_where_it_is_needed(tmp_path, work):
    unused = "def unused(rows):\n" + "    rows = rows + 1\n" * 500
    counts = work(tmp_path, {"helper.py": HELPER + unused, **{f"a{n}.py": script(1) for n in range(10)}})
    assert counts["helper.py"] < 80


@pytest.mark.parametrize("taking", ["from kit import *", "from kit import step, lap, setup"])
def test_a_star_import_opens_only_the_modules_that_bind_a_name(tmp_path, monkeypatch, taking):
    opened, outline = [], project_files.outline
    monkeypatch.setattr(project_files, "outline", lambda source: opened.append(source.path.name) or outline(source))
    bystander = "from kit import setup as other\ndef unused(runtime):\n    return runtime.step(runtime.lap, other)\n"
    modules = {"work": HELPER, "clock": "from time import time as lap\n", **{f"m{n}": bystander for n in range(5)}}
    files = {f"kit/{name}.py": text for name, text in {**modules, "setup": "rows = None\n"}.items()}
    files["kit/__init__.py"] = "".join(f"from .{name} import *\n" for name in modules)
    files["a.py"] = f"{taking}\nbegan = lap()\nstep(setup.rows)\nprint(lap() - began)\n"
    (found,) = lint(write(tmp_path, files) / "a.py", select=["TL101"])
    assert (found.code, [name for name in opened if name.startswith("m")]) == ("TL101", [])
