"""Reading a notebook as one module, and reporting in its cells' terms."""

import ast
import json
from pathlib import Path

import pytest
from notebooks import notebook
from support import lint, run, write

from torchlint.source.reading import decode_source

SETUP = "import time\nimport torch\nnet = torch.nn.Linear(2, 2).cuda()"
TIMED = "%matplotlib inline\nbegan = time.time()\nnet(None)\nprint(time.time() - began)"


def read(*sources, **options):
    return decode_source(Path("a.ipynb"), notebook(*sources, **options))


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("%time y = f(x)", "pass; y = f(x)"),
        ("%timeit -n 5 f(x)", "pass;        f(x)"),
        ("%timeit -n5 -r 2 -qo f(x)  # why", "pass;                f(x)  # why"),
        ("timeit f(x)", "pass;  f(x)"),
        ("y = %time f(x)", "pass;y =  f(x)"),
        ("t = %timeit -o f(x)", "pass;t =();    f(x)"),
        ("%time f(x, \\\n  y)", "pass; f(x, \\\n  y)"),
        ("%time for i in x: f(i)", "pass"),
        ("%%time\nf(x)", "pass\nf(x)"),
        ("\n%%capture out\n%%timeit -n 2\nf(x)", "\npass\npass\nf(x)"),
        ("%%bash\nif [ x ]; then", "\n"),
        ("%%writefile a.py\nx = 1", "\n"),
        ("!pip install \\\n  torch's\nx = 1", "pass\n\nx = 1"),
        ("for f in x:\n    !rm {f} (\n    y = 1", "for f in x:\n    pass\n    y = 1"),
        ("a, b = !ls", 'a, b = "".split()'),
        ("f?\n??g\ntorch.*load*?", "pass\npass\npass"),
        ("pip install torch", "pass"),
        ("  x = 1\n  y = 2", "if 1:\n  x = 1\n  y = 2"),
        ('x = (a\n  % b\n  != c)\ns = """\n%time\nwhy?\n"""  # so?\nprint("a = %s" % b)', None),
        ("await f()", None),
    ],
)
def test_a_cell_reads_as_python_in_the_same_columns(written, plain):
    source = read(written)
    assert (source.text, source.broken_cells) == ((plain or written) + "\n", ())
    ast.parse(source.text)


def test_timing_magics_and_the_ends_of_cells():
    source = read("x = 1\n# done\n", "md:", "%%timeit\nf(x)\ng(x)\n", "if x:\n    %time f(x)\ny = 2")
    assert source.timing_magics == (("timeit", ((4, 1), (4, 9)), 6, True), ("time", ((9, 5), (9, 10)), 9, False))
    assert [row for row in (1, 4, 5, 6, 8, 9, 10) if source.ends_cell(row)] == [1, 6, 10]
    plain = decode_source(Path("a.py"), b"x = 1\n")
    assert (plain.timing_magics, plain.ends_cell(1)) == ((), False)


def test_a_notebook_in_another_language_holds_no_code():
    source = read("x <- c(1, 2) %>% sum", language="R")
    assert (source.text.strip(), source.broken_cells) == ("", ())


def test_cells_share_a_scope_and_reports_name_the_cell(tmp_path):
    write(tmp_path, {"nb.ipynb": notebook(SETUP, "md:Timing", TIMED)})
    report = run(tmp_path, "--select", "TL101").stdout
    assert report.startswith("nb.ipynb:cell 3:4:7: warning TL101")
    assert " 4 | print(time.time() - began)" in report
    (finding,) = json.loads(run(tmp_path, "--select", "TL101", "--output-format", "json").stdout)
    assert (finding["cell"], finding["location"]) == (3, {"row": 4, "column": 7})
    assert [(each["cell"], each["row"]) for each in finding["related"]] == [(3, 2), (3, 3)]


def test_the_suffix_s_case_does_not_matter(tmp_path):
    (finding,) = lint(write(tmp_path, {"NB.IPYNB": notebook(SETUP, TIMED)}), select=["TL101"])
    assert finding.site.cell_number == 2


def test_a_report_shows_the_magic_as_it_was_written(tmp_path):
    line = "%time y = torch.rand(2).clone().to(torch.half).cuda()"
    (finding,) = lint(write(tmp_path, {"nb.ipynb": notebook(SETUP, line)}), select=["TL301"])
    assert (finding.site.lines, finding.site.shown.start) == ((line,), (1, 11))


@pytest.mark.parametrize("broken", ["x = 1\ny = (", "x = 1\ny = 2 \\", "x = 1\n@wrapped", "x = 1\nnot Python at all"])
def test_a_broken_cell_is_named_and_costs_only_itself(tmp_path, broken):
    found = lint(write(tmp_path, {"nb.ipynb": notebook(SETUP, broken, TIMED)}), select=["TL101"])
    assert [(each.code, each.site.cell_number, each.site.shown.start.row) for each in found] == [
        ("TL001", 2, 2),
        ("TL101", 3, 4),
    ]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (notebook("x = 1")[:-20], "invalid JSON"),
        (b'{\n<<<<<<< HEAD\n"cells": []\n=======\n>>>>>>> other\n}', "merge conflict"),
        (b"[]", "no list of `cells`"),
        (b'{"cells": [{"cell_type": "code", "source": [1]}]}', "cell 1 isn't text"),
        (b'{"nbformat": 3, "worksheets": []}', "format 3"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (notebook("x = 1").decode().encode("utf-16"), "UTF-8"),
    ],
)
def test_a_broken_notebook_gives_one_clear_finding(tmp_path, content, said):
    (finding,) = lint(write(tmp_path, {"nb.ipynb": content}))
    assert (finding.code, said in finding.message) == ("TL001", True)


@pytest.mark.parametrize(
    ("body", "codes"), [("print(x.shape, y)", []), ("print(net(x))", ["TL203"]), ("pass", ["TL203"])]
)
def test_printing_batches_in_a_cell_needs_no_workers(tmp_path, body, codes):
    imports = "from torch.utils.data import DataLoader\nfrom torchvision.datasets import ImageFolder"
    write(tmp_path, {"a.ipynb": notebook(imports, f"for x, y in DataLoader(ImageFolder('.')):\n    {body}")})
    assert [each.code for each in lint(tmp_path)] == codes
