"""A made-up job, with its account and its findings."""

import io
from dataclasses import replace

from torchlint.account import Account, Cause, LineCost, Part
from torchlint.engine.diagnostic import Diagnostic, Excerpt
from torchlint.engine.outcome import Job, Outcome
from torchlint.report.output import Style, write_report
from torchlint.results import Measurement, Steps, Verdict, Verification, Wording
from torchlint.rule import Severity
from torchlint.source.file import Position, Span

JOB = """\
import torch
from data import loader
from model import Net

model = Net().cuda()
optimizer = torch.optim.AdamW(model.parameters())
norms = {}

for images, labels in loader:
    images, labels = images.cuda(), labels.cuda()
    loss = model(images, labels)
    loss.backward()
    for name, weight in model.named_parameters():
        norms[name] = weight.grad.norm().item()
    optimizer.step()
    optimizer.zero_grad()
    print(loss.item())
"""


def part(cause, path, costs, *codes, **more):
    """`costs` has the milliseconds of each row."""
    lines = tuple(LineCost(path, row, ms) for row, ms in costs.items())
    return Part(cause, sum(costs.values()), lines, codes=codes, **more)


def account(path, **changes):
    parts = (
        part(Cause.COMPUTING, path, {12: 19, 11: 10, 15: 2}),
        part(Cause.READS, path, {14: 20, 17: 2}, "TL402", detail="322 a step", is_measured=False),
        part(Cause.UPLOADS, path, {10: 11}, "TL403"),
    )
    return replace(Account(64, 31, 412, "NVIDIA H200", parts, 32), **changes)


def gain(written, corrected, /, *, is_estimate=False, verdict=Verdict.CONFIRMED, **more):
    spread, count = (0, 1) if is_estimate else (0.4, 40)
    times = (Measurement(each, spread, count) for each in (written, corrected))
    wording = Wording(corrected="without it" if is_estimate else "pinned")
    steps = Steps(*times, 412, is_estimate=is_estimate)
    return Verification(
        verdict, None, "command", wording, device="NVIDIA H200", torch_version="2.11", steps=steps, **more
    )


def finding(path, row, code, result=None):
    line = JOB.splitlines()[row - 1]
    site = Excerpt(path, Span(Position(row, 1), Position(row, len(line) + 1)), (line,))
    return Diagnostic(code, "made-up", Severity.WARNING, site, "the GPU waits", "don't", verification=result)


def job(account):
    return Job("python job.py", "a machine", watched="Watched 412 steps.", account=account)


def report(account, findings=(), output_format="full", checked=None, **style):
    stream = io.StringIO()
    outcome = Outcome(list(findings), file_count=1, checked=checked, job=job(account))
    write_report(outcome, Style(output_format, **style), stream)
    return stream.getvalue()
