"""A fix changes a cell's source, and no other byte of the notebook."""

import json
from pathlib import Path

import nbformat
import pytest
from command_line import CHAIN, findings, invoke
from notebooks import notebook, sources_of
from support import write

from torchlint.source.edits import Edit
from torchlint.source.file import Position, Span
from torchlint.source.placing import place
from torchlint.source.reading import decode_source
from torchlint.source.rewriting import rewritten

PATH = Path("a.ipynb")


def edited(cells, start, content, end=None):
    raw = notebook(*cells)
    edits = place(decode_source(PATH, raw), [Edit(Span(Position(*start), Position(*(end or start))), content)])
    return edits and sources_of(rewritten(PATH, raw, edits))


@pytest.mark.parametrize(
    ("cells", "start", "content", "result"),
    [
        (["a", "b"], (2, 1), "new\n", ["a", "new\nb"]),
        (["a", "b"], (1, 2), "\nnew", ["a\nnew", "b"]),
        (["a"], (2, 1), "new\n", ["a\nnew"]),
        (["!ls -l"], (1, 5), "\nnew", ["!ls -l\nnew"]),
        (["%time f(x)"], (1, 11), "; new", ["%time f(x); new"]),
        (["%time f(x)"], (1, 1), "new\n", ["new\n%time f(x)"]),
        (["a", "%%time\nb"], (2, 1), "new\n", ["a", "%%time\nnew\nb"]),
        (["a", "%%bash\nls"], (2, 1), "new\n", ["a\nnew", "%%bash\nls"]),
        (["import os", "%%time\nb"], (2, 1), "import torch\n", ["import os\nimport torch", "%%time\nb"]),
        (["%%time\nb"], (1, 1), "import torch\n", ["%%time\nimport torch\nb"]),
        (["!pip install torch", "b"], (1, 1), "import torch\n", ["!pip install torch", "import torch\nb"]),
        (["%%bash\nls", "b"], (1, 1), "import torch\n", ["%%bash\nls", "import torch\nb"]),
        (["%%timeit\nb", "c"], (1, 1), "import torch\n", None),
        (["# note\n%%time\nb"], (1, 7), "\nnew", None),
        (["timeit f(x)"], (1, 1), "new\n", None),
        (["!ls -l"], (1, 5), "; new", None),
        (["%time f(x)"], (1, 1), "new; ", None),
        (["%time f(x)"], (1, 10), ",\n y", None),
    ],
)
def test_where_an_insertion_lands(cells, start, content, result):
    assert edited(cells, start, content) == result


def test_replacing_and_removing():
    assert edited(["a", "b\nc"], (1, 2), "", (2, 2)) == ["a", "c"]
    assert edited(["a", "b"], (1, 2), "", (2, 2)) == ["a", ""]
    assert edited(["!ls -l\nb\nc"], (1, 5), "", (2, 2)) == ["!ls -l\nc"]
    assert edited(["a", "b"], (1, 1), "new", (2, 2)) is None
    assert edited(["a\n!ls\nb"], (1, 1), "new", (3, 2)) is None


@pytest.mark.parametrize(
    "saved",
    [
        lambda cells: notebook(*cells),
        lambda cells: notebook(*cells, indent="\t", ensure_ascii=True).replace(b"\n", b"\r\n"),
        lambda cells: b"\xef\xbb\xbf" + notebook(*cells, indent=None, separators=(",", ":")).rstrip(),
    ],
)
def test_a_fixed_notebook_is_what_its_editor_would_have_saved(tmp_path, saved):
    setup = "import time, torch\nnet = torch.nn.Linear(2, 2).cuda()"
    timed = "# é\nt = time.time()\nnet(None)\nprint(time.time() - t)"
    write(tmp_path, {"a.ipynb": saved([setup, "md:é", timed, CHAIN])})
    assert invoke(tmp_path, "--select", "TL101,TL301", "--fix").exit_code == 0
    raw = (tmp_path / "a.ipynb").read_bytes()
    cells = sources_of(raw)
    assert (cells[0], cells[2].count("synchronize"), '.to("cuda", torch.half)' in cells[3]) == (setup, 2, True)
    assert raw == saved(cells)
    nbformat.validate(json.loads(raw))


def test_a_source_that_is_one_string_stays_one(tmp_path):
    write(tmp_path, {"a.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": CHAIN}]})})
    edits = findings(tmp_path, "--select", "TL301")[0]["fix"]["edits"]
    assert {(edit["cell"], edit["location"]["row"]) for edit in edits} == {(1, 2)}
    invoke(tmp_path, "--select", "TL301", "--fix")
    (cell,) = json.loads((tmp_path / "a.ipynb").read_text())["cells"]
    assert cell["source"] == CHAIN.replace("(torch.half).cuda()", '("cuda", torch.half)')
