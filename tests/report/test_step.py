"""A job's step in the terminal and in JSON, and the findings that are measured by it."""

import html
import json
from dataclasses import replace

import pytest
from accounts import account, finding, gain, part, report

from torchlint import display
from torchlint.account import Cause, Part
from torchlint.report import step
from torchlint.report.text import width
from torchlint.results import Measurement, Trial, Verdict, Verification

TIMES = "\N{MULTIPLICATION SIGN}"
SUMMARY = f"""\
Your step takes 64 ms, and the GPU computes for 31 ms of it (412 steps on NVIDIA H200)
  computing  job.py:11, :12, :15  31 ms  ████████████████████
  reads      job.py:14, :17       22 ms  ██████████████        TL402  322 a step
  uploads    job.py:10            11 ms  ███████               TL403
With both corrected: 32 ms, at most 2.0{TIMES} faster (uploads measured, reads estimated)
A note.

"""
ALONE = {"as_written": Measurement(12, 1, 20), "corrected": Measurement(0.007, 0.001, 20)}


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "job.py"


def page_of(path, result):
    return html.unescape(report(None, [finding(path, 10, "TL403", result)], "html"))


def shown(result):
    return "\n".join("".join(text for text, _ in line) for line in display.lines(result))


@pytest.mark.parametrize("output_format", ["full", "concise"])
def test_the_report_opens_with_the_step(path, output_format):
    text = report(account(path, notes=("A note.",)), [finding(path, 10, "TL403")], output_format)
    assert text.startswith(f"{SUMMARY}job.py:10:1")


@pytest.mark.parametrize("style", ["is_quiet", "shows_statistics"])
def test_the_step_is_left_out_of_a_bare_report(path, style):
    assert "Your step" not in report(account(path), [finding(path, 10, "TL403")], **{style: True})


def test_a_step_of_which_little_is_known(path):
    bare = account(path, gpu_ms=None, steps=1, device="CPU", parts=(), corrected_ms=None)
    assert report(bare).startswith("Your step takes 64 ms (1 step on CPU)\n\nNo findings")


@pytest.mark.parametrize(
    ("are_measured", "corrected_ms", "said"),
    [
        ([True], 32, "reads corrected: 32 ms, 2.0x faster (measured)"),
        ([False], 32, "reads corrected: 32 ms, at most 2.0x faster (estimated)"),
        ([True, True], 70, "both corrected: 70 ms, no faster (measured)"),
        (
            [True, False, True],
            16,
            "all 3 corrected: 16 ms, at most 4.0x faster (reads and padding measured, uploads estimated)",
        ),
        ([], 0, "every finding corrected: 0 ms (measured)"),
    ],
)
def test_the_words_fit_the_corrections(path, are_measured, corrected_ms, said):
    causes = zip((Cause.READS, Cause.UPLOADS, Cause.PADDING), are_measured, strict=False)
    parts = tuple(Part(cause, 9, codes=("TL499",), is_measured=is_measured) for cause, is_measured in causes)
    assert step.outlook(account(path, parts=parts, corrected_ms=corrected_ms)) == f"With {said.replace('x', TIMES)}"


def test_a_slight_part_is_shown_only_if_a_finding_corrects_it(path):
    parts = (Part(Cause.COMPUTING, 63.5), Part(Cause.LAUNCHING, 0.5), part(Cause.UPLOADS, path, {10: 0}, "TL403"))
    rows = [" ".join(each.split()) for each in report(account(path, parts=parts)).splitlines() if each.startswith(" ")]
    assert rows == [f"computing 64 ms {'█' * 20}", "uploads job.py:10 0 ms TL403 hidden by the others"]


def test_the_three_costliest_lines_are_named_by_file(path):
    own, other = part(Cause.READS, path, {30: 5, 27: 3, 2: 1}), part(Cause.READS, path.with_name("a.py"), {8: 4})
    lines = (own.lines[0], *other.lines, *own.lines[1:])
    assert step.places(replace(own, lines=lines)) == "job.py:27, :30, a.py:8 +1"


def test_a_crowded_summary_fits_100_columns(path):
    deep, detail = path.parent / "src/训练/training/train_loop.py", "torch.serialization.save, every 50 steps"
    parts = tuple(part(each, deep, {127: 90, 130: 9, 131: 8}, "TL402", "TL302", detail=detail) for each in Cause)
    text = report(account(path, step_ms=1177, parts=parts, notes=("A long note. " * 20,)))
    assert max(map(width, text.splitlines())) <= 100
    assert text.count(detail) == text.count("train_loop.py:127") == len(Cause)


@pytest.mark.parametrize("output_format", ["full", "concise", "html"])
def test_findings_are_ranked_by_the_jobs_gain(path, output_format):
    alone = Verification(Verdict.CONFIRMED, **ALONE)
    cleared = gain(90, 10, verdict=Verdict.NO_DIFFERENCE)
    results = [alone, gain(4, 1), cleared, gain(64, 44, is_estimate=True), None, Verification(Verdict.CRASHES, "no")]
    findings = [finding(path, 10 + at, f"TL49{at}", each) for at, each in enumerate(results)]

    def order(text):
        return sorted(range(len(results)), key=lambda at: text.index(f"TL49{at}"))

    assert order(report(account(path), findings, output_format)) == [5, 3, 1, 0, 2, 4]
    unranked = [5, 0, 1, 3, 2, 4] if output_format == "html" else [0, 1, 2, 3, 4, 5]
    assert order(report(None, findings, output_format)) == unranked


def test_an_estimate_says_so_in_every_format(path):
    estimate, measured, said = gain(64, 32, is_estimate=True), gain(64, 32), f"at most 2.0{TIMES} faster (estimated)"
    pages = [page_of(path, each) for each in (estimate, measured)]
    assert all(said in each for each in (shown(estimate), estimate.brief, pages[0]))
    assert not any("estimated" in each or "at most" in each for each in (shown(measured), measured.brief, pages[1]))
    assert ["Medians" in each for each in pages] == [False, True]
    assert [each.as_dict()["is_estimate"] for each in (estimate, measured)] == [True, False]
    assert replace(estimate, verdict=Verdict.NO_DIFFERENCE).brief.endswith("(estimated)")


def test_an_expressions_own_times_are_a_detail(path):
    result, said = gain(64, 32, **ALONE), "expression alone: 12 ms as written, 0.0070 ms pinned"
    for text in (shown(result), page_of(path, result)):
        assert text.index(f"2.0{TIMES} faster") < text.index(said) and "1,700" not in text
    others = (gain(64, 32), replace(result, steps=None), replace(result, trials=[Trial(0, False, 1, None)]))
    assert not any("alone" in shown(each) for each in others)


def test_json_has_the_step(path):
    job = json.loads(report(account(path, step_ms=64.123456), output_format="json", checked=[]))["job"]
    lines = job.pop("lines")
    figures = {"step_ms": 64.12, "gpu_ms": 31, "corrected_step_ms": 32, "is_measured": False, "steps": 412}
    assert job == {"command": "python job.py", "trouble": None, **figures}
    assert lines[0] == {"filename": "job.py", "row": 14, "cause": "reads", "ms": 20}
    assert [each["ms"] for each in lines] == [20, 19, 11, 10, 2, 2]
    without = json.loads(report(None, output_format="json", checked=[]))["job"]
    assert without == {**job, **dict.fromkeys(figures), "lines": []}
