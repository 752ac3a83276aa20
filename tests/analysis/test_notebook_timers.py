import pytest
from command_line import findings, invoke
from notebooks import notebook, sources_of
from support import SIMULATED_GPU, verify, write

SET_UP = "import time, torch\nnet = torch.nn.Linear(4, 4).cuda()\nrows = torch.rand(2, 4).cuda()\n%matplotlib inline"
WAIT = "torch.cuda.synchronize()"


@pytest.mark.parametrize(
    ("cell", "places"),
    [
        ("%time y = net(rows)", [(1, 1, 6)]),
        ("x = 1\n%timeit -n 5 net(rows)", [(2, 1, 8)]),
        ("for n in (1, 2):\n    %time net(rows)", [(2, 5, 10)]),
        ("%%time\nwith torch.no_grad():\n    net(rows)", [(1, 1, 7)]),
        ("began = time.time()\nnet(rows)\ntime.time() - began", [(3, 1, 12)]),
        ("began = time.time()\nnet(rows)\ntime.time() - began\nrows", []),
        ("%time net(rows).sum().item()", []),
        ("%time net(rows); torch.cuda.synchronize()", []),
        ("%time sorted([])\nnet(rows)", []),
        ("%%time\nfor batch in train_loader:\n    net(batch).sum().backward()", []),
    ],
)
def test_timers_in_a_notebook(tmp_path, cell, places):
    found = findings(write(tmp_path, {"a.ipynb": notebook(SET_UP, cell, "net(rows)")}), "--select", "TL101")
    assert [(*each["location"].values(), each["end_location"]["column"]) for each in found] == places
    assert all(each["cell"] == 2 for each in found)


@pytest.mark.parametrize(
    ("written", "corrected"),
    [
        ("%time y = net(rows)  # kept", f"{WAIT}\n%time y = net(rows); {WAIT}  # kept"),
        ("%%timeit\nnet(rows)", f"%%timeit\nnet(rows)\n{WAIT}"),
        ("%time net(rows)", "%time net(rows)"),  # the cell would no longer show its value
        ("y = %time net(rows)", "y = %time net(rows)"),
    ],
)
def test_a_magic_s_safe_fix(tmp_path, written, corrected):
    invoke(write(tmp_path, {"a.ipynb": notebook(SET_UP, written)}), "--select", "TL101", "--fix")
    assert sources_of((tmp_path / "a.ipynb").read_bytes()) == [SET_UP, corrected]


@pytest.mark.slow
def test_a_notebook_is_verified_by_snippet(tmp_path):
    cells = [
        "display(rows)\n!ls\n%time net(rows)",
        "%%time\nwith torch.no_grad():\n    net(rows)",
        "began = time.time()\nnet(rows)\nprint(time.time() - began)",
    ]
    results = verify(write(tmp_path, {"a.ipynb": notebook(SET_UP, *cells)}), "--select", "TL101", env=SIMULATED_GPU)
    assert [(each["verdict"], each["samples"]) for each in results] == [("confirmed", 20)] * 3


@pytest.mark.parametrize(("split", "severity"), [(False, "warning"), (True, "note")])
def test_work_from_an_earlier_cell_may_be_over(tmp_path, split, severity):
    parts = ["net(rows)", "began = time.time()\ntorch.ones(2).cuda()\nprint(time.time() - began)"]
    write(tmp_path, {"a.ipynb": notebook(SET_UP, *(parts if split else ["\n".join(parts)]))})
    assert [(each["code"], each["severity"]) for each in findings(tmp_path)] == [("TL102", severity)]
