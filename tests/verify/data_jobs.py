"""Jobs with several loaders, each of which trains in turn. `# TL...` marks the lines that must be reported."""

import json
import re
import textwrap

from command_line import on_simulated_job
from support import write

HEAD = """\
import itertools, multiprocessing, os, random, time
import numpy as np
import torch
from torch.utils import data

# Static analysis can't follow these, so all that is found is the run's.
Loader, Sampler = (getattr(data, name) for name in "DataLoader DistributedSampler".split())
net = torch.nn.Linear(1, 1)
ROWS = data.TensorDataset(torch.arange(256.0)[:, None])

def train(loader, steps=12):
    for _ in itertools.islice(loader, steps):
        net(torch.ones(1, 1)).sum().backward()

def worker():
    return data.get_worker_info().id

class Rows(data.Dataset):
    def __len__(self):
        return 96
"""
DATA_RULES = "TL206,TL208,TL209,TL211,TL212,TL213,TL214"


def marked(program):
    lines = enumerate(program.splitlines(), 1)
    return sorted((row, code) for row, line in lines for code in re.findall(r"# (TL\d+)", line))


def upheld(findings):
    confirmed = (each for each in findings if each["verification"]["verdict"] == "confirmed")
    return sorted((each["location"]["row"], each["code"]) for each in confirmed)


def checked(folder, body, *flags, **variables):
    """Holds the findings to the marks, and gives them with what the run said. The workers are real ones."""
    program = HEAD + textwrap.dedent(body)
    write(folder, {"a.py": program})
    arguments = "--select", DATA_RULES, *flags, "--output-format", "json", ".", "--", "python", "a.py"
    done = on_simulated_job(folder, *arguments, has_gpu=False, REAL_WORKERS="1", **variables)
    assert done.exit_code in (0, 1) and "fails" not in done.stderr, done.stderr
    findings = json.loads(done.stdout)
    assert upheld(findings) == marked(program), [each["message"] for each in findings]
    return findings, done.stderr
