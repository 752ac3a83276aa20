"""Work is counted, not timed, so that evaluating or parsing something again shows on any machine."""

import pytest
from support import lint, write

from torchlint.analysis import limits
from torchlint.source import cache

HELPER = "import torch\nnet = torch.nn.Linear(2, 2).cuda()\ndef step(rows):\n" + "    rows = rows + 1\n" * 60
HELPER += "    return net(rows)\n"


@pytest.fixture
def work(counts):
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
    opened, outline = [], cache.outline
    monkeypatch.setattr(cache, "outline", lambda source: opened.append(source.path.name) or outline(source))
    bystander = "from kit import setup as other\ndef unused(runtime):\n    return runtime.step(runtime.lap, other)\n"
    modules = {"work": HELPER, "clock": "from time import time as lap\n", **{f"m{n}": bystander for n in range(5)}}
    files = {f"kit/{name}.py": text for name, text in {**modules, "setup": "rows = None\n"}.items()}
    files["kit/__init__.py"] = "".join(f"from .{name} import *\n" for name in modules)
    files["a.py"] = f"{taking}\nbegan = lap()\nstep(setup.rows)\nprint(lap() - began)\n"
    (found,) = lint(write(tmp_path, files) / "a.py", select=["TL101"])
    assert (found.code, [name for name in opened if name.startswith("m")]) == ("TL101", [])


def test_questions_that_come_to_the_same_endless_query_stop_paying_for_it(tmp_path, counts, monkeypatch):
    monkeypatch.setattr(limits, "WORK", 400)
    endless = "def prepare(rows):\n" + "    rows = rows + 1\n" * 3000 + "    return rows\n"
    lost = "def lost{}():\n    began = time.time()\n    net(batch)\n    print(time.time() - began)\n"
    found = "def found():\n    began = time.time()\n    net(torch.rand(2).cuda())\n    print(time.time() - began)\n"
    start = "import time, torch\nfrom helper import prepare\nnet = torch.nn.Linear(2, 2)\nbatch = prepare(0)\n"
    monkeypatch.setattr(limits, "NESTING", 10_000)
    write(tmp_path, {"helper.py": endless, "a.py": start + "".join(map(lost.format, range(20))) + found})
    assert [(each.code, each.definition) for each in lint(tmp_path / "a.py")] == [("TL101", "found")]
    assert 2 * limits.WORK < counts["queries"] < 4 * limits.WORK


def test_a_second_question_goes_on_from_where_the_first_ran_out(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "WORK", 400)
    parts = "".join(f"p{n} = torch.rand(2)\n" for n in range(20))
    start = f"import time, torch\n{parts}batch = torch.stack([{', '.join(f'p{n}' for n in range(20))}])\n"
    start = start.replace("torch.rand(2)", " + ".join(["torch.rand(2)"] * 4)) + "net = torch.nn.Linear(2, 2).cuda()\n"
    timer = "def {}():\n    began = time.time()\n    batch.cuda() @ net.weight\n    print(time.time() - began)\n"
    write(tmp_path, {"a.py": start + timer.format("first") + timer.format("second")})
    assert [each.definition for each in lint(tmp_path, select=["TL101"])] == ["second"]
