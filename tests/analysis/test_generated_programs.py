"""Seeded random programs. `TORCHLINT_EXAMPLES=2000` tries more of them."""

import ast
import os
import tempfile
import textwrap
from pathlib import Path

import pytest
from command_line import invoke
from hypothesis import HealthCheck, Phase, example, given, seed, settings
from hypothesis import strategies as st
from launch_queue import early_stops
from support import lint, write

from torchlint.engine.checking import Engine
from torchlint.engine.selection import collect
from torchlint.engine.settings import Configuration

pytestmark = pytest.mark.slow

QUICK = settings(
    max_examples=int(os.environ.get("TORCHLINT_EXAMPLES", 60)),
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking takes minutes
    suppress_health_check=list(HealthCheck),
)
SET_UP = """\
import time
import torch
net = torch.nn.Linear(2, 2).cuda()
rows, host = torch.rand(2, 2, device="cuda"), torch.rand(2, 2)
def infer(batch):
    return net(batch)
def drain():
    torch.cuda.synchronize()
def infer_and_read(batch):
    return net(batch).tolist()
"""
LAUNCHES = [
    "net(rows)",
    "rows @ rows",
    "infer(rows)",
    "net(rows).backward()",
    "rows.item(); net(rows)",
    "for _ in range(2):\n    net(rows)",
]
WAITS = [
    "torch.cuda.synchronize()",
    "drain()",
    "rows.item()",
    "print(net(rows))",
    "rows.cpu()",
    "host.cuda()",
    "infer_and_read(rows)",
]
NEITHER = ["sorted([])", "rows.shape", "rows.detach()", "rows.cuda()", "print(rows.shape)"]
STOPS = [
    "print({clock} - {start})",
    "lap = {clock} - {start}; print(lap)",
    "print({clock} - {start}, rows)",
    "print(rows.item(), {clock} - {start})",
    "print(net(rows).shape, {clock} - {start})",
]


def under(header, lines):
    return f"{header}\n{textwrap.indent(lines, '    ')}"


@st.composite
def timed_blocks(draw, depth=0):
    lines = []
    for _ in range(draw(st.integers(1, 4))):
        kind = draw(st.sampled_from(["launch", "wait", "neither", *["timer", "timer", "block"] * (depth < 3)]))
        if kind == "timer":
            names = {"clock": draw(st.sampled_from(["time.time()", "time.perf_counter()"])), "start": f"began{depth}"}
            stop = draw(st.sampled_from(STOPS)).format(**names)
            lines += ["{start} = {clock}".format(**names), draw(timed_blocks(depth + 1)), stop]
        elif kind == "block":
            header = draw(st.sampled_from(["with torch.no_grad():", "if torch.cuda.is_available():"]))
            lines.append(under(header, draw(timed_blocks(depth + 1))))
        else:
            lines.append(draw(st.sampled_from({"launch": LAUNCHES, "wait": WAITS, "neither": NEITHER}[kind])))
    return "\n".join(lines)


BARE_DOWNLOAD = "\nrows.cpu()"
PLACEMENTS = [
    lambda body: body,
    lambda body: under("for turn in range(3):", body),
    lambda body: under("def main():", body) + "\nmain()",
]


@seed(0)
@QUICK
@example(f"t = time.time()\nrows.cpu()\nrows @ rows\nprint(time.time() - t){5 * BARE_DOWNLOAD}", PLACEMENTS[1])
@given(timed_blocks(), st.sampled_from(PLACEMENTS))
def test_unsynchronized_timers_are_those_that_a_launch_queue_shows(body, placed):
    program = f"{SET_UP}{placed(body)}\n"
    with tempfile.TemporaryDirectory() as folder:
        root = write(Path(folder), {"a.py": program})
        assert {each.site.start.row for each in lint(root, select=["TL101"])} == early_stops(program), program
        invoke(root, "--select", "TL101", "--fix")
        assert early_stops((root / "a.py").read_text()) == set()


OPTIONS = ("options.a", "options.b", "not options.a")
BRANCHING = st.recursive(
    st.sampled_from(LAUNCHES[:4] + WAITS + NEITHER[:2]),
    lambda inner: st.one_of(
        st.builds("{}\n{}".format, inner, inner),
        st.builds(lambda test, body: under(f"if {test}:", body), st.sampled_from(OPTIONS), inner),
        st.builds(
            lambda test, one, other: f"{under(f'if {test}:', one)}\n{under('else:', other)}",
            *(st.sampled_from(OPTIONS), inner, inner),
        ),
    ),
    max_leaves=6,
)


@seed(0)
@QUICK
@example("if options.a:\n    rows.item()", False)
@example("if options.a:\n    drain()", True)
@given(BRANCHING, st.booleans())
def test_a_timer_is_flagged_only_if_some_run_stops_early_and_fine_only_if_none_does(body, is_in_a_helper):
    work = f"net(rows)\n{body}"
    timed = f"began = time.time()\n{'work(options)' if is_in_a_helper else work}\nprint(time.time() - began)"
    program = f"{SET_UP}{under('def work(options):', work)}\n{under('def main(options):', timed)}\n"
    runs = (f"main.a, main.b = {a}, {b}\nmain(main)" for a in (False, True) for b in (False, True))
    stops_early = any(early_stops(program + each) for each in runs)
    with tempfile.TemporaryDirectory() as folder:
        engine = Engine(Configuration(is_isolated=True), lists_checked=True)
        outcome = engine.run(collect([write(Path(folder), {"a.py": program})]))
    (timer,) = outcome.checked
    assert stops_early or "TL101" not in timer.codes, program
    assert not stops_early or str(timer.verdict.status) != "fine", program


NAMES = st.sampled_from(["a", "b", "net", "loader", "self.x", "f", "Kind", "device"])
ATOMS = NAMES | st.sampled_from(
    [
        "0", "None", "'cuda'", "'cpu'", "[]", "torch.half", "time.time()", "torch.zeros(2)", "np.ones(2)",
        "torch.nn.Linear(2, 2).cuda()", "torch.cuda.Event()", "torch.cuda.empty_cache()", "torch.cuda.synchronize()",
        "open(a)", "torch.ones(2, dtype=torch.uint8)",
    ]
)  # fmt: skip
FORMS = [
    "{0}({1})", "{0}(*{1})", "{0}(**{1})", "({0}).to({1})", "({0}).to({1}, non_blocking=True)", "({0}).cuda()",
    "({0}).float()", "({0}).item()", "({0}).backward()", "({0}).record()", "({0}).elapsed_time({1})", "({0})[{1}]",
    "({0} - {1})", "({0} and {1})", "({0} if {1} else a)", "[{0} for a in {1}]", "(lambda a: {0})", "{{'k': {0}}}",
    "({0}, {1})", "(b := {0})", "next(iter({0}))", "itertools.cycle({0})", "torch.tensor({0})", "({0}).tolist()",
    "DataLoader({0}, collate_fn={1})", "DataLoader({0}, num_workers=2, sampler={1})", "DistributedSampler({0})",
    "timeit.timeit({0})", "print({0})", "(\n{0}  # note\n)",
]  # fmt: skip
EXPRESSIONS = st.recursive(
    ATOMS, lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner), max_leaves=4
).map(lambda text: text.replace("None(", "f(").replace("0(", "f("))
SIMPLE = [
    "{1}",
    "{0} = {1}",
    "{0} += {1}",
    "{0} = {1}; {0} = {0}.to(device)",
    "a, b = {1}",
    "a.append({1})",
    "print(time.time() - {0})",
]
HEADERS = [
    "if {1}:", "for a in {1}:", "for epoch in range(9):", "while {1}:", "with {1} as b:", "def f(a, b={1}):",
    "@f\ndef g(self):", "class Kind(torch.utils.data.Dataset):\n  def __getitem__(self, a):",
    "class Kind(torch.nn.Module):\n  def forward(self, a):",
]  # fmt: skip
IMPORTS = "import itertools, time, timeit, torch, numpy as np\nfrom torch.utils.data import *\ndevice = 'cuda'\n"


def compound(inner):
    header = st.builds(str.format, st.sampled_from(HEADERS), NAMES, EXPRESSIONS)
    ending = st.sampled_from(["", "", "\nreturn a", "\nyield b", "\nnet(a).backward()"])
    return st.builds(
        lambda top, body, end: under(top, "\n".join(body) + end),
        header,
        st.lists(inner, min_size=1, max_size=4),
        ending,
    )


STATEMENTS = st.recursive(st.builds(str.format, st.sampled_from(SIMPLE), NAMES, EXPRESSIONS), compound, max_leaves=10)


@seed(0)
@QUICK
@given(st.lists(STATEMENTS, min_size=2, max_size=6))
def test_any_program_is_checked_and_its_fixes_parse_and_converge(statements):
    fix = ("--select", "ALL", "--fix", "--unsafe-fixes")
    with tempfile.TemporaryDirectory() as folder:
        root = write(Path(folder), {"a.py": IMPORTS + "\n".join(statements) + "\n"})
        done = invoke(root, *fix)
        assert (done.exit_code in (0, 1), done.stderr, "TL001" in done.stdout) == (True, "", False)
        fixed = (root / "a.py").read_text()
        ast.parse(fixed)
        invoke(root, *fix)
        assert (root / "a.py").read_text() == fixed
