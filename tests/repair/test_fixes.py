"""The edits that findings carry, which `--verify` measures."""

import ast
import pickle
import re
from collections import Counter

import pytest
from command_line import invoke, invoke_unforked
from support import CASES, copy_case, lint, write

from torchlint.engine.registry import installed_rules
from torchlint.source.edits import apply_edits

pytestmark = pytest.mark.slow


def fix_all(root):
    assert invoke_unforked(root, "--isolated", "--select", "ALL", "--fix", "--unsafe-fixes").exit_code in (0, 1)


@pytest.mark.parametrize("case", CASES)
def test_fixes_parse_remove_their_findings_and_cause_no_others(tmp_path, case):
    found = lint(copy_case(case, tmp_path), select=["ALL"])
    assert pickle.loads(pickle.dumps(found)) == found  # as a worker hands them over
    unfixable = Counter(each.code for each in found if each.fix is None)
    fix_all(tmp_path)
    for path in tmp_path.rglob("*.py"):
        ast.parse(path.read_text())
    remaining = lint(tmp_path, select=["ALL"])
    assert [each for each in remaining if each.fix] == []
    assert set(Counter(each.code for each in remaining) - unfixable) <= {"TL105"}  # a wait uncovers a cold start


@pytest.mark.parametrize(
    "rule", [each for each in installed_rules() if "## Example\n\n```python" in each.page], ids=lambda r: r.code
)
def test_a_rule_s_example_is_fixed_if_its_page_speaks_of_a_fix(tmp_path, rule):
    write(tmp_path, {"a.py": re.search(r"```python\n(.*?)```", rule.page, re.DOTALL)[1]})
    invoke(tmp_path, "--isolated", "--select", rule.code, "--fix", "--unsafe-fixes")
    assert (lint(tmp_path, select=[rule.code]) == []) is bool(re.search(r"The\sfix|\| Fix", rule.page))


@pytest.mark.parametrize(
    ("written", "corrected", "is_safe"),
    [
        ("rows.to(device).to(device)", "rows.to(device)", True),
        ("rows.cuda().to('cuda')", "rows.to('cuda')", True),
        ("rows.to(torch.half).to('cuda')", "rows.to('cuda', torch.half)", True),
        ("other.to(torch.half).cuda()", 'other.to("cuda", torch.half)', False),
        ("other.to(device).to(torch.half)", "other.to(device, torch.half, non_blocking=True)", False),
        ("other.to('cpu').to(torch.half)", "other.to('cpu', torch.half)", True),
        ("torch.ones(2).to(device).to(torch.half)", "torch.ones(2, device=device, dtype=torch.half)", True),
        ("torch.rand(2).to(device).to(torch.half)", "torch.rand(2, device=device, dtype=torch.half)", False),
        (
            "torch.rand(2, generator=g).to(torch.half).to('cuda')",
            "torch.rand(2, generator=g).to('cuda', torch.half)",
            True,
        ),
    ],
)
def test_each_shape_of_chain(tmp_path, written, corrected, is_safe):
    program = "import torch\n\ndef f(other, device, g):\n    rows = torch.rand(4)\n    return {}  # kept\n"
    (finding,) = lint(write(tmp_path, {"a.py": program.format(written)}), select=["TL301"])
    assert apply_edits(program.format(written), finding.fix.edits) == program.format(corrected)
    assert finding.fix.is_safe is is_safe


def test_timed_code_keeps_its_upload_s_wait(tmp_path):
    program = """
        import time, torch
        def f(rows):
            began = time.time()
            rows = rows.to("cuda").to(torch.half)
            return time.time() - began
    """
    assert [each.fix for each in lint(write(tmp_path, {"a.py": program}), select=["TL301"])] == [None]


def test_a_timer_waits_on_the_right_card_and_only_with_a_gpu(tmp_path):
    program = """
        import time
        import torch as th
        def f(card="cuda:1"):
            net = th.nn.Linear(2, 2).to(card)
            began = time.time()
            net(None)
            return time.time() - began
    """
    fix_all(write(tmp_path, {"a.py": program}))
    wait = '    if str(card).startswith("cuda"):\n        th.cuda.synchronize(card)\n'
    assert f"{wait}    began = time.time()\n    net(None)\n{wait}    return" in (tmp_path / "a.py").read_text()


def test_a_timer_s_fix_imports_torch(tmp_path):
    program = '"""Doc."""\nimport time\n\ndef f(net):\n'
    program += "    net.cuda()\n    t = time.time()\n    net()\n    return time.time() - t\n"
    fix_all(write(tmp_path, {"a.py": program}))
    assert (tmp_path / "a.py").read_text().startswith('"""Doc."""\nimport time\nimport torch\n')


@pytest.mark.parametrize(
    "case",
    ["unsharded_iterable/stream_repeated_by_workers_bad.py", "handle_shared_by_workers/archive_opened_once_bad.py"],
)
def test_workers_are_not_offered_where_they_would_corrupt_the_data(tmp_path, case):
    (path,) = copy_case(case, tmp_path).glob("*.py")
    path.write_text(path.read_text().replace(", num_workers=2", "").replace(", num_workers=4", ""))
    (finding,) = lint(tmp_path, select=["TL203"])
    assert finding.fix is None
    assert finding.help.startswith(("shard", "open"))
    assert "corrupt" in finding.probe.reason


@pytest.mark.parametrize(
    ("written", "corrected", "is_safe"),
    [
        ("torch.zeros(n).cuda()", 'torch.zeros(n, device="cuda")', True),
        ("torch.arange(n).view(-1, 1).to(x.device)", "torch.arange(n, device=x.device).view(-1, 1)", True),
        ("torch.arange(0, 1, 0.1).to(x.device)", "torch.arange(0, 1, 0.1, device=x.device)", False),
        ("torch.randn(n).to(x.device, x.dtype)", "torch.randn(n, device=x.device).to(x.dtype)", False),
        ("torch.FloatTensor(np.ones(9).tolist())", 'torch.FloatTensor(np.array(np.ones(9), order="C"))', True),
        ("torch.FloatTensor(np.ones(n).tolist())", 'torch.FloatTensor(np.array(np.ones(n), order="C"))', False),
        ("torch.tensor([np.ones(n), np.ones(n)])", "torch.tensor(np.array([np.ones(n), np.ones(n)]))", False),
        ("BYTES.to('cuda', torch.half)", "BYTES.to('cuda').to(torch.half)", True),
        ("BYTES.float().t().cuda()", "BYTES.t().cuda().float()", True),
    ],
)
def test_each_shape_of_transfer(tmp_path, written, corrected, is_safe):
    program = "import torch, numpy as np\nBYTES = torch.ones(2, 2, dtype=torch.uint8)\n"
    program += "class Net(torch.nn.Module):\n    def forward(self, x, n):\n        return {}  # kept\n"
    (finding,) = lint(write(tmp_path, {"a.py": program.format(written)}), select=["ALL"])
    assert apply_edits(program.format(written), finding.fix.edits) == program.format(corrected)
    assert finding.fix.is_safe is is_safe


def test_an_upload_whose_wait_a_timer_needs_is_left_in_place(tmp_path):
    program = """
        import time, torch
        def f(net):
            began = time.time()
            net.cuda()(None)
            torch.zeros(512, 512).cuda()
            return time.time() - began
    """
    assert [(each.code, each.fix) for each in lint(write(tmp_path, {"a.py": program}))] == [("TL302", None)]


@pytest.mark.parametrize(
    ("case", "safety"),
    [
        ("collect_every_step/collect_every_step_bad.py", [False]),
        ("collect_every_step/collector_disabled_bad.py", []),
        ("debug_mode_left_on/anomaly_mode_left_on_bad.py", [False]),
    ],
)
def test_dropping_a_collection_or_a_check_for_nan_is_never_safe(tmp_path, case, safety):
    assert [each.fix.is_safe for each in lint(copy_case(case, tmp_path)) if each.fix] == safety


@pytest.mark.parametrize(("place", "has_a_fix"), [("index", True), ("self.count", False)])
def test_workers_are_not_offered_to_a_dataset_that_keeps_its_own_place(tmp_path, place, has_a_fix):
    program = f"""
        import numpy, torch
        class Arrays(torch.utils.data.Dataset):
            count = 0
            def __getitem__(self, index):
                self.count += 1
                return numpy.load(str({place}))
        if __name__ == "__main__":
            for batch in torch.utils.data.DataLoader(Arrays()):
                batch.cuda()
    """
    (finding,) = lint(write(tmp_path, {"a.py": program}), select=["TL203"])
    assert (finding.fix is not None, "counter" in finding.help) == (has_a_fix, not has_a_fix)
