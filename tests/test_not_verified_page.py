"""The words that `docs/not-verified.md` quotes are those that torchlint prints."""

import ast
import re

from support import ROOT

GAP = "…"
PAGE = (ROOT / "docs" / "not-verified.md").read_text("utf-8")
QUOTED = re.findall(r'"([^"]+)"', PAGE)


def nodes_in(folder):
    return [node for path in (ROOT / folder).rglob("*.py") for node in ast.walk(ast.parse(path.read_text("utf-8")))]


def text_of(node):
    if isinstance(node, ast.JoinedStr):
        return "".join(each.value if isinstance(each, ast.Constant) else GAP for each in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def is_in(text, phrase):
    return re.search(".*".join(re.escape(part.strip()) for part in phrase.split(GAP)), text) is not None


def test_each_quoted_phrase_is_in_the_source():
    nodes = [*nodes_in("torchlint/verify"), *nodes_in("rules")]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    source = "\n".join(filter(None, (text_of(node) for node in nodes if node not in docstrings)))
    assert [phrase for phrase in QUOTED if not is_in(source, phrase)] == []


def test_each_row_quotes_a_reason():
    rows = re.findall(r"^\| (?!Reason)(.*?) \|", PAGE, re.M)
    assert rows
    assert [row for row in rows if not re.fullmatch(r'"[^"]+"(, "[^"]+")*', row)] == []
