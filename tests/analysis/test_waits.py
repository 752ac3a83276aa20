"""The analysis of what waits agrees with the table measured on a GPU."""

import csv
from pathlib import Path

import pytest
from support import write

from torchlint.analysis.execution import queue
from torchlint.analysis.execution.events import Opaque, Wait
from torchlint.analysis.execution.timeline import timeline_of
from torchlint.analysis.files import Project
from torchlint.analysis.values.frames import Evaluator

SET_UP = """
import copy, io, logging
import numpy as np
import torch
import torch.nn.functional as F
import torchvision
from torch import nn
from transformers import GPT2Config, GPT2LMHeadModel

x = torch.rand(8, 8, device="cuda")
s, mask = x.sum(), x > 0.5
index, host_index = torch.arange(8, device="cuda"), torch.arange(8)
host, pinned, array = torch.rand(8, 8), torch.rand(8, 8).pin_memory(), np.ones(8)
side, event = torch.cuda.Stream(), torch.cuda.Event()
image, tokens = torch.rand(2, 3, 64, 64, device="cuda"), torch.ones(1, 4, dtype=torch.long, device="cuda")
linear, lstm, resnet = nn.Linear(8, 8).cuda(), nn.LSTM(8, 8).cuda(), torchvision.models.resnet18().cuda().eval()
gpt = GPT2LMHeadModel(GPT2Config()).cuda().eval()
sgd, adam = torch.optim.SGD(linear.parameters(), 1e-3), torch.optim.Adam(linear.parameters())
fused, scaler = torch.optim.Adam(linear.parameters(), fused=True), torch.amp.GradScaler()
log = logging.getLogger("probe")

def scaled_step(optimizer):
    scaler.scale(linear(x).sum()).backward()
    scaler.step(optimizer)
    scaler.update()

def measured():
    """

# The allocator's state and the size of a pageable copy decide these; the last needs no result from the GPU.
RUN_TIME_STATE = (
    '((torch.empty(1 << 28, device="cuda"), None)[1], torch.cuda.empty_cache())',
    'big_host.to("cuda", non_blocking=True)',
    "torch.equal(x, x)",
)
# The probe could only evaluate expressions.
AS_STATEMENTS = {"x.__setitem__(mask, 0.5)": "x[mask] = 0.5", "x.__setitem__((0, 0), 0.5)": "x[0, 0] = 0.5"}

with (Path(__file__).with_name("waits.tsv")).open() as table:
    ROWS = list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))


@pytest.mark.parametrize(
    "row", [r for r in ROWS if r["expression"] not in RUN_TIME_STATE], ids=lambda r: r["expression"]
)
def test_agrees_with_the_measured_table(tmp_path, row):
    write(tmp_path, {"probe.py": SET_UP + AS_STATEMENTS.get(row["expression"], row["expression"])})
    project = Project(tmp_path)
    function = next(each for each in project.scope(tmp_path / "probe.py").nested.values() if each.name == "measured")
    events = queue.all_events(timeline_of(Evaluator(function.module.file).frame(function)).steps, into_models=True)
    barriers = {type(event) for event in events} & {Wait, Opaque}
    assert barriers == ({Wait} if row["host_waits"] == "yes" else set())
