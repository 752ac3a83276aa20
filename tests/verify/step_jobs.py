"""Small jobs for the simulated GPU, where a call of `net` takes 20 ms and its backward pass 40."""

import json
import textwrap

import pytest
from command_line import on_simulated_job
from support import write

HEAD = """\
import gc, time
import torch
from torch.utils.data import DataLoader

net = torch.nn.Linear(4, 4).cuda()
rows = torch.rand(32, 4).cuda()

def train(batch=rows):
    loss = net(batch).sum()
    loss.backward()
    return loss
"""


def about(ms):
    return pytest.approx(ms, rel=0.12)


class Report:
    def __init__(self, folder, body, *flags, head=HEAD, **options):
        self.lines = (head + textwrap.dedent(body)).splitlines()
        write(folder, {"a.py": "\n".join(self.lines) + "\n"})
        arguments = ("--show-checked", "--output-format", "json", *flags, ".", "--", "python", "a.py")
        done = on_simulated_job(folder, *arguments, **options)
        assert done.exit_code in (0, 1), done.stderr
        document, self.said = json.loads(done.stdout), done.stderr
        self.job, self.findings = document["job"], document["findings"]
        self.upheld = [each for each in self.findings if each["verification"]["verdict"] == "confirmed"]

    def marked(self, mark):
        return [row for row, line in enumerate(self.lines, 1) if line.endswith(f"# {mark}")]

    @property
    def found(self):
        """The code of each upheld finding, with the mark on its line."""
        return sorted(
            (each["code"], self.lines[each["location"]["row"] - 1].partition("# ")[2]) for each in self.upheld
        )

    def named(self, code):
        (finding,) = (each for each in self.upheld if each["code"] == code)
        return {finding["location"]["row"], *(each["row"] for each in finding["related"])}

    def finding(self, code):
        (finding,) = (each for each in self.findings if each["code"] == code)
        return finding
