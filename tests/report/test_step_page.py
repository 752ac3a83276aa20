"""The picture of a job's step in HTML, and the source that it goes to."""

import html
import re

import pytest
from accounts import JOB, account, finding, job, part, report
from command_line import TIMER, invoke
from notebooks import notebook
from support import write

from torchlint.account import Cause
from torchlint.verify.verifier import Verifier


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"job.py": JOB}))
    return tmp_path / "job.py"


def page_of(path, *parts):
    return report(account(path, parts=parts), output_format="html")


def words(markup):
    return " ".join(html.unescape(re.sub("<.*?>", " ", markup)).split())


def rows(page):
    return [words(each) for each in re.findall(r'<div class="row.*?</div>', page)]


def bars(page):
    return [re.findall(r"width: ([\d.]+)%", each) for each in re.findall(r'<div class="stack".*?</div>', page)]


def test_the_page_opens_with_both_steps_on_one_scale(path):
    page = report(account(path), [finding(path, 10, "TL403")], "html")
    assert page.index("Your step takes") < page.index("loss.backward()") < page.index("made-up")
    assert bars(page) == [["48.44", "34.38", "17.19"], ["50.00"]]
    legend = [words(each) for each in re.findall("<li>.*?</li>", page)]
    assert legend[1] == "2 reads 22 ms 34% job.py:14, :17 TL402 322 a step"
    assert "default-src 'none'" in page and not re.search(r"src=|href=|url\(|<script", page)


def test_a_step_without_parts_is_one_bar(path):
    page = report(account(path, parts=(), corrected_ms=None), output_format="html")
    assert (bars(page), rows(page)) == ([["100.00"]], [])


def test_costly_lines_stand_among_their_neighbours(path):
    page = page_of(
        path, part(Cause.COMPUTING, path, {17: 30, 10: 0.1}), part(Cause.READS, path, {17: 9, 1: 0}, "TL402")
    )
    assert rows(page) == [
        "1 import torch 0 ms reads",
        "2 from data import loader",
        "3 from model import Net",
        "15 optimizer.step()",
        "16 optimizer.zero_grad()",
        "17 print(loss.item()) 30 ms computing 9.0 ms reads",
    ]
    assert page.count('class="gap"') == 1


def test_a_file_that_is_gone_or_shorter_keeps_its_costs(path):
    page = page_of(path, part(Cause.READS, path, {18: 9}), part(Cause.UPLOADS, path.with_name("gone.py"), {3: 20}))
    assert rows(page) == ["3 20 ms uploads", "18 The file no longer has this line. 9.0 ms reads"]
    assert "can't read the file" in words(page)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (notebook("a = 1", "md:", "%time b = 2\nc = 3"), ["1 %time b = 2", "2 c = 3 9.0 ms reads"]),
        (notebook("md:"), ["3 The file no longer has this line. 9.0 ms reads"]),
        ("{", ["3 9.0 ms reads"]),
    ],
    ids=["cells", "no code", "broken"],
)
def test_a_notebook_is_shown_by_cell(path, content, expected):
    book = write(path.parent, {"a.ipynb": content}) / "a.ipynb"
    page = page_of(path, part(Cause.READS, book, {3: 9}))
    assert (rows(page), "a.ipynb, cell 3" in page) == (expected, len(expected) > 1)


@pytest.mark.parametrize("output_format", ["full", "html"])
def test_awkward_text_stays_text(path, output_format):
    awkward = "<script>\x1b[2J{0}"
    file = write(path.parent, {f"{awkward}.py": f"x = '{awkward}'\n"}) / f"{awkward}.py"
    parts = (part(Cause.READS, file, {1: 9}, awkward, detail=awkward),)
    text = report(account(path, device=awkward, parts=parts, notes=(awkward,)), output_format=output_format)
    assert "\x1b" not in text and ("<script>" in text) == (output_format == "full")


def verify_as(monkeypatch, seen):
    def verify(self, diagnostics, _):
        self.job = job(seen)
        return diagnostics

    monkeypatch.setattr(Verifier, "verify", verify)


@pytest.mark.parametrize("output_format", ["full", "json", "html"])
def test_the_headline_is_said_on_stderr_beside_a_document(path, monkeypatch, output_format):
    verify_as(monkeypatch, account(path))
    done = invoke(path.parent, "--verify", "--output-format", output_format)
    assert ("torchlint: Your step takes 64 ms" in done.stderr) == (output_format != "full")


def test_after_a_fix_the_source_is_that_which_ran(path, monkeypatch):
    write(path.parent, {"job.py": TIMER})
    verify_as(monkeypatch, account(path, parts=(part(Cause.READS, path, {6: 9}),)))
    page = invoke(path.parent, "--verify", "--fix", "--output-format", "html").stdout
    assert "synchronize" in path.read_text() and "6 print( 9.0 ms reads" in rows(page)
