"""Which wait a timer's fix writes, where, and whether it may run unattended."""

from textwrap import dedent, indent

import pytest
from machines import Machine
from support import lint, write

from torchlint import api

TIMED = "began = time.time()\nnet(rows)\nprint(time.time() - began)\n"
MADE = "import time\nimport torch\nnet, rows = torch.nn.Linear(2, 2), torch.ones(2)\n"
AVAILABLE = "torch.cuda.is_available()"
HELPER = """
class Timer:
    def __enter__(self):
        self.began = time.time()
    def __exit__(self, *details):
        print(time.time() - self.began)
"""


def added(folder, program, select="TL101"):
    """The new lines. The program runs afterwards wherever it did before."""
    after = api.fix_source(program, folder / "a.py", settings={"select": [select]}, isolated=True)
    for gpus in (0, 1):
        assert Machine(gpus).run(program) or not Machine(gpus).run(after)
    assert api.check_source(after, folder / "a.py", settings={"select": [select]}, isolated=True) == []
    old = program.splitlines()
    return [line.strip() for line in after.splitlines() if not (old and line == old[0] and old.pop(0) is not None)]


@pytest.mark.parametrize(
    ("set_up", "wait"),
    [
        ("net.cuda()", ["torch.cuda.synchronize()"]),
        ("device = torch.device('cuda')\nnet.to(device)", ["torch.cuda.synchronize()"]),
        ("device = 'cuda:0'\nnet.to(device)", ["torch.cuda.synchronize(device)"]),
        (f"if {AVAILABLE}:\n    net.cuda()", [f"if {AVAILABLE}:", "torch.cuda.synchronize()"]),
        (f"use_gpu = {AVAILABLE}\nif use_gpu:\n    net.cuda()", ["if use_gpu:", "torch.cuda.synchronize()"]),
        (
            f"device = 'cuda' if {AVAILABLE} else 'cpu'\nnet.to(device)",
            ['if device == "cuda":', "torch.cuda.synchronize()"],
        ),
        (
            f"device = torch.device('cuda:0' if {AVAILABLE} else 'cpu')\nnet.to(device)",
            ['if device.type == "cuda":', "torch.cuda.synchronize(device)"],
        ),
        (f"def wait():\n    if {AVAILABLE}:\n        torch.cuda.synchronize()\nnet.cuda()", ["wait()"]),
        (
            f"def wait():\n    torch.cuda.synchronize()\nif {AVAILABLE}:\n    net.cuda()",
            [f"if {AVAILABLE}:", "torch.cuda.synchronize()"],
        ),
    ],
)
def test_the_shortest_wait_that_is_right(tmp_path, set_up, wait):
    assert added(tmp_path, f"{MADE}{set_up}\n{TIMED}") == wait * 2


def test_a_start_right_after_a_stop_gets_no_wait_of_its_own(tmp_path):
    assert added(tmp_path, f"{MADE}net.cuda()\n{TIMED}{TIMED}") == ["torch.cuda.synchronize()"] * 3


def test_two_stops_in_a_row_share_one_wait(tmp_path):
    nested = "first = time.time()\nnet(rows)\n" + TIMED + "print(time.time() - first)\n"
    assert added(tmp_path, f"{MADE}net.cuda()\n{nested}") == ["torch.cuda.synchronize()"] * 3


def test_a_script_s_own_function_is_known_to_be_given_a_device(tmp_path):
    function = "def run(device):\n    net.to(device)\n" + indent(TIMED, "    ")
    program = f"{MADE}{function}run(torch.device('cuda' if {AVAILABLE} else 'cpu'))\n"
    assert added(tmp_path, program) == ['if device.type == "cuda":', "torch.cuda.synchronize()"] * 2


def test_a_helper_in_the_same_file_is_repaired_once(tmp_path):
    program = f"{MADE}{HELPER}net.cuda()\n" + "with Timer():\n    net(rows)\n" * 3
    assert added(tmp_path, program) == ["torch.cuda.synchronize()"] * 2


def test_a_helper_in_another_file_is_named(tmp_path):
    program = f"from clocks import Timer\n{MADE}net.cuda()\nwith Timer():\n    net(rows)\n"
    (finding,) = lint(write(tmp_path, {"a.py": program, "clocks.py": "import time" + HELPER}), select=["TL101"])
    assert (finding.fix, finding.help.startswith("have `Timer.__exit__` in clocks.py call")) == (None, True)


STEP = "began = time.time()\nnet(rows).sum().backward()\n{}print(time.time() - began)\n"
UPDATE = STEP.format("adam.step()\n")


@pytest.mark.parametrize(
    ("code", "stalls"),
    [
        ("for rows in loader:\n" + indent(UPDATE, "    "), "every training step"),
        ("for _ in range(99):\n" + indent(UPDATE, "    "), "every training step"),
        ("def train_step(rows):\n" + indent(UPDATE, "    "), "every training step"),
        ("for rows in loader:\n" + indent(TIMED + "net(rows).sum().backward()\n", "    "), "every training step"),
        (
            "for rows in loader:\n    if rank == 0:\n        began = time.time()\n    net(rows).sum().backward()\n"
            "    if world_size > 1 and rank == 0:\n        print(time.time() - began)\n",
            "every training step",
        ),
        ("async def answer(rows):\n" + indent(TIMED, "    "), "every request"),
        ("@app.post('/')\ndef answer(rows):\n" + indent(TIMED, "    "), "every request"),
        ("def predict():\n" + indent(TIMED, "    ") + "async def answer():\n    predict()\n", "every request"),
        ("for _ in range(99):\n" + indent(STEP.format(""), "    "), None),
        ("for rows in loader:\n" + indent(TIMED, "    "), None),
        ("for size in sizes:\n" + indent(STEP.format(""), "    "), None),
        ("def latency():\n" + indent(TIMED, "    "), None),
    ],
)
def test_a_wait_that_would_slow_real_work_is_unsafe(tmp_path, code, stalls):
    program = f"{MADE}net.cuda()\nadam = torch.optim.Adam(net.parameters())\n{code}"
    (finding,) = api.check_source(program, tmp_path / "a.py", settings={"select": ["TL101"]}, isolated=True)
    assert finding.fix.is_safe is (stalls is None)
    assert ("CUDA events" in finding.help and finding.help.endswith(stalls)) if stalls else "events" not in finding.help


def test_a_helper_that_also_times_training_steps_is_unsafe_to_repair(tmp_path):
    uses = """
        with Timer():
            net(rows)
        for rows in loader:
            with Timer():
                net(rows).sum().backward()
    """
    found = lint(write(tmp_path, {"a.py": f"{MADE}{HELPER}net.cuda()\n{dedent(uses)}"}), select=["TL101"])
    assert [each.fix.is_safe for each in found] == [False, False]
