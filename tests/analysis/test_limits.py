"""A limit may cost a finding, but never invents one. Deep and repetitive code stays within the limits."""

import pytest
from support import CASES, copy_case, lint, write

from torchlint.analysis import limits, queries

pytestmark = pytest.mark.slow

LIMITS = [name for name in vars(limits) if name.isupper()]
SET_UP = "import time, torch\nnet = torch.nn.Linear(8, 8).cuda()\nrows = torch.rand(8, 8).cuda()\n"
DEPTH = 30


def findings(folders):
    return {(each.identity, each.severity) for each in lint(*folders, select=["ALL"])}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """All the findings, and the cases that ask for each limit. A limit can't change any other."""
    in_full, asking, values = set(), {name: set() for name in LIMITS}, dict(vars(limits))

    def ask(name):
        if name not in asking:
            raise AttributeError(name)
        asking[name].add(folder)
        return values[name]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "__getattr__", ask, raising=False)
        for name in LIMITS:
            patch.delattr(limits, name)
        for case in CASES:
            in_full |= findings([folder := copy_case(case, tmp_path_factory.mktemp("case"))])
    return in_full, asking


@pytest.mark.parametrize("name", LIMITS)
def test_a_lower_limit_finds_nothing_new(monkeypatch, cases, name):
    in_full, asking = cases
    assert asking[name], "no fixture gets near it"
    for value in {1, min(getattr(limits, name) // 2, 40)}:
        monkeypatch.setattr(limits, name, value)
        assert {site for site, _ in findings(sorted(asking[name]))} - {site for site, _ in in_full} == set(), value


def test_lowering_them_all_costs_findings_and_invents_none(monkeypatch, cases):
    in_full, asking = cases
    for name in LIMITS:
        monkeypatch.setattr(limits, name, max(2, min(getattr(limits, name) // 2, 60)))
    assert findings(sorted(set().union(*asking.values()))) < in_full


def chain(step, last):
    return (
        "".join(f"def f{n}(given):\n    {step.format(f'f{n + 1}')}\n" for n in range(DEPTH))
        + f"def f{DEPTH}(given):\n    {last}\n"
    )


TIMED = "began = time.time(); {}; print(time.time() - began)"
DEEP = {
    "launch": chain("return {}(given)", "return net(given)") + TIMED.format("f0(rows)"),
    "model": chain("return {}(given)", TIMED.format("given(None)")) + "f0(net)",
    "clock": chain("return {}(given)", "return time.time()") + "began = f0(0); net(rows); print(f0(0) - began)",
    "diamond": chain("return {0}(given) + {0}(given)", "return net(given)") + TIMED.format("f0(rows)"),
}


@pytest.mark.parametrize("shape", DEEP)
def test_a_timer_is_found_thirty_calls_deep(tmp_path, shape):
    (found,) = lint(write(tmp_path, {"a.py": SET_UP + DEEP[shape]}))
    assert (found.code, str(found.severity)) == ("TL101", "warning")


def test_a_wait_is_found_thirty_calls_deep(tmp_path):
    program = SET_UP + chain("return {}(given)", "return given.cpu()") + TIMED.format("f0(net(rows))")
    assert lint(write(tmp_path, {"a.py": program})) == []


@pytest.mark.parametrize("reads_each_time", [False, True])
def test_conditional_restarts_take_linear_work(tmp_path, monkeypatch, reads_each_time):
    def work(count):
        restart = "if input():\n    began = time.time()\nnet(rows)\n" + "print(time.time() - began)\n" * reads_each_time
        program = f"{SET_UP}began = time.time()\n{restart * count}print(time.time() - began)\n"
        asked.clear()
        assert len(lint(write(tmp_path, {"a.py": program}))) == count * reads_each_time + 1
        return len(asked)

    asked, question = [], queries.Queries.question
    monkeypatch.setattr(queries.Queries, "question", lambda self, subject: asked.append(1) or question(self, subject))
    assert work(40) < 5 * work(10)
