"""Each kind of program that a fix once broke, run before and after. The fixes that stay safe are listed too."""

import subprocess
import sys
from textwrap import dedent

import pytest
from support import ROOT, environment, lint, write

from torchlint import api

CHOSEN = '"cuda" if torch.cuda.is_available() else "cpu"'
MOVED = "net, rows = torch.nn.Linear(2, 2).to(device), torch.ones(2).to(device)"
SAFE = {
    "bound_on_one_path": """
        net, rows = torch.nn.Linear(2, 2), torch.ones(2)
        if torch.cuda.is_available():
            device = torch.device("cuda")
            net, rows = net.to(device), rows.to(device)
        def run():
            began = time.time()
            net(rows)
            print(time.time() - began)
        run()
    """,
    "still_auto": f"""
        def run(device="auto"):
            began = time.time()
            if device == "auto":
                device = {CHOSEN}
            {MOVED}
            net(rows)
            print(time.time() - began)
        run()
    """,
    "none": f"""
        device = torch.accelerator.current_accelerator()
        {MOVED}
        began = time.time()
        net(rows)
        print(time.time() - began)
    """,
    "shadowed": f"""
        device = {CHOSEN}
        {MOVED}
        began = time.time()
        for device in ("train", "test"):
            net(rows)
        print(time.time() - began)
    """,
    "attribute_set_later": f"""
        class Runner:
            def __init__(self):
                began = time.time()
                self.device = torch.device({CHOSEN})
                torch.nn.Linear(2, 2).to(self.device)(torch.ones(2).to(self.device))
                print(time.time() - began)
        Runner()
    """,
    "cpu_given": f"""
        def run(device):
            {MOVED}
            began = time.time()
            net(rows)
            print(time.time() - began)
        run({CHOSEN})
    """,
    "plain_numbers": "result = torch.tensor(np.arange(4).reshape(2, 2).tolist(), dtype=torch.float32)",
    "positional_non_blocking": """
        device = "cuda" if torch.cuda.is_available() else "cpu"
        result = torch.ones(2).clone().to(device, non_blocking=True).to(torch.half, True)
    """,
}
NOT_SAFE = {
    "objects": "rows = np.empty(2, dtype=object); rows[:] = [[1.0], [2.0]]\n"
    "result = torch.tensor(rows.tolist(), dtype=torch.float32)",
    "big_endian": "result = torch.FloatTensor(np.ones(3, '>f4').tolist())",
    "read_from_bytes": "result = torch.FloatTensor([np.frombuffer(bytes(8), '>f4') for _ in range(2)])",
    "float64_from_mps": "result = torch.ones(2).clone().to('cpu').to(torch.float64)",
    "default_dtype": "def f(rows, kind=torch.half):\n    return rows.clone().to(torch.half).to(kind)\n"
    "result = f(torch.ones(2)) + 1",
}
UNSAFE_BUT_ENDS = {
    "empty_loader": """
        from itertools import cycle
        result = next(cycle(DataLoader(torch.ones(3), batch_size=8, drop_last=True)), "empty")
    """,
    "empty_loader_restarted": """
        loader, net = DataLoader(torch.ones(3), batch_size=8, drop_last=True), torch.nn.Linear(8, 1)
        try:
            for _ in range(9):
                net(next(iter(loader))).sum().backward()
        except StopIteration:
            result = "empty"
    """,
    "warm_up_in_comprehension": """
        net = torch.nn.Linear(2, 2).to(device := "cuda" if torch.cuda.is_available() else "cpu")
        began = time.time()
        [net(rows) for _ in range(3) for rows in [torch.ones(2, device=device)]]
        print(time.time() - began)
    """,
}
OPENING = "import time\nimport numpy as np\nimport torch\nfrom torch.utils.data import DataLoader\nresult = None\n"


def fixed(folder, program, unsafe=False):
    return api.fix_source(program, folder / "a.py", unsafe=unsafe, isolated=True)


def result_of(program):
    exec(program, scope := {"__name__": "__main__"})
    return repr(scope["result"])


@pytest.mark.parametrize("name", {**SAFE, **NOT_SAFE, **UNSAFE_BUT_ENDS})
def test_a_program_gives_the_same_after_its_fixes(tmp_path, name):
    program = OPENING + dedent({**SAFE, **NOT_SAFE, **UNSAFE_BUT_ENDS}[name]) + "\n"
    after = fixed(tmp_path, program, unsafe=name in UNSAFE_BUT_ENDS)
    assert api.check_source(program, tmp_path / "a.py", isolated=True)
    assert (after != program, result_of(after)) == (name not in NOT_SAFE, result_of(program))


@pytest.mark.parametrize(
    "opening",
    [
        "from torch import cuda, get_num_threads, nn",
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import torch\nfrom torch import get_num_threads, nn",
    ],
)
@pytest.mark.slow
def test_torch_is_not_loaded_before_the_environment_is_set(tmp_path, opening):
    program = f"""import os, time
os.environ["OMP_NUM_THREADS"] = "1"
{opening}
net = nn.Linear(2, 2).to(os.environ.get("DEVICE", "cpu") if os.environ.get("DEVICE") != "gpu" else "cuda")
began = time.time()
net(net.weight)
print(time.time() - began)
assert get_num_threads() == 1
"""
    after = fixed(tmp_path, program, unsafe=True)
    assert "synchronize" in after and "torch" not in after.partition("OMP_NUM_THREADS")[0]
    for each in (program, after):
        subprocess.run([sys.executable, "-c", each], env=environment(), cwd=ROOT, check=True)


def test_a_merge_keeps_a_positional_non_blocking(tmp_path):
    program = "import torch\ndef f(device):\n    return torch.ones(2).clone().to(torch.half).to(device, None, True)\n"
    program += "def g(device):\n    return torch.ones(2).clone().to(device, torch.half, True).to(device)\n"
    assert fixed(tmp_path, program, unsafe=True).count("True") == 2


def test_float64_stays_on_the_host_for_mps(tmp_path):
    program = "import torch\nclass Net(torch.nn.Module):\n    def forward(self, x):\n"
    program += "        return x + torch.ones(512, 512, dtype=torch.float64).float().to(x.device)\n"
    (finding,) = api.check_source(program, tmp_path / "a.py", isolated=True)
    assert (finding.code, finding.fix.is_safe) == ("TL302", False)


@pytest.mark.parametrize("ending", ["load()", "list(DataLoader(Files()))"])
def test_a_script_without_a_main_guard_gets_no_workers(tmp_path, ending):
    program = OPENING + "class Files:\n    def __getitem__(self, n):\n        return open('a.txt').read()\n"
    program += "def load():\n    list(DataLoader(Files()))\n" * (ending == "load()")
    (finding,) = api.check_source(program + ending, tmp_path / "a.py", isolated=True)
    assert (finding.fix, "__main__" in finding.help) == (None, True)


def test_monai_s_positional_worker_count_is_replaced(tmp_path):
    monai = """
        import torch
        class DataLoader(torch.utils.data.DataLoader):
            def __init__(self, dataset, num_workers=0, **options):
                super().__init__(dataset, num_workers=num_workers, **options)
    """
    program = dedent("""
        from monai.data import DataLoader
        class Files:
            def __getitem__(self, n):
                return open("a.txt").read()
        if __name__ == "__main__":
            result = DataLoader(Files(), 0, batch_size=2)
    """)
    after = fixed(tmp_path, program, unsafe=True)
    stub = dedent(monai)
    for text, workers in ((program, 0), (after, 4)):
        exec(text.replace("from monai.data import DataLoader", stub), scope := {"__name__": "__main__"})
        assert scope["result"].num_workers == workers
    assert lint(write(tmp_path, {"a.py": after})) == []


@pytest.mark.parametrize(("end", "is_safe"), [("ends[0]", True), ("ends[next(order)]", False)])
def test_an_event_that_a_call_picks_is_not_picked_twice(tmp_path, end, is_safe):
    program = f"""
        import torch
        start, ends, order = torch.cuda.Event(enable_timing=True), [torch.cuda.Event()], iter([0])
        start.record()
        ends[0].record()
        print(start.elapsed_time({end}))
    """
    (finding,) = lint(write(tmp_path, {"a.py": program}), select=["TL103"])
    assert finding.fix.is_safe is is_safe
