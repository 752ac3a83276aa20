"""Fuzzing the project's own readers. `TORCHLINT_FUZZ_SECONDS=100` runs each target for that long, on new seeds."""

import ast
import json
import os
import time
import warnings
from collections import Counter
from pathlib import Path
from unittest import mock

import libcst as cst
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from notebooks import notebook, sources_of

from torchlint import api
from torchlint.engine import baseline, registry, suppression, unused_suppression
from torchlint.engine.diagnostic import Excerpt
from torchlint.errors import UsageError
from torchlint.project.configuration import ConfigurationFiles
from torchlint.source import syntax
from torchlint.source.edits import apply_edits, insertion
from torchlint.source.file import Position, SourceError, parsable
from torchlint.source.nodes import walk
from torchlint.source.outline import outline
from torchlint.source.parsing import is_accepted_by_libcst
from torchlint.source.placing import place
from torchlint.source.reading import decode_source, unsaved
from torchlint.source.rewriting import RewriteError, rewritten
from torchlint.source.tree import Tree

SECONDS = float(os.environ.get("TORCHLINT_FUZZ_SECONDS", 0))
NOTEBOOK, MODULE = Path("a.ipynb"), Path("a.py")


def fuzzed(*strategies):
    def decorate(target):
        def test():
            deadline, number = time.monotonic() + SECONDS, int(time.time()) if SECONDS else 0
            examples = 500 if SECONDS else 60
            while True:
                options = settings(
                    max_examples=examples, deadline=None, database=None, suppress_health_check=HealthCheck
                )
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # about the generated code's escapes
                    seed(number)(options(given(st.tuples(*strategies))(lambda values: target(*values))))()
                number += 1
                if time.monotonic() > deadline:
                    return

        return test

    return decorate


def joined(pieces, separator="", most=8):
    return st.lists(pieces, max_size=most).map(separator.join)


def words(text):
    return st.sampled_from(text.split("|"))


@st.composite
def damaged(draw, originals):
    raw = draw(originals)
    start = draw(st.integers(0, len(raw)))
    patch = draw(st.binary(max_size=3) | words('null|[|]|{|}|"|,|1|\\u0000|\\ud800|[]|{}').map(str.encode))
    return raw[:start] + patch + raw[start + draw(st.integers(0, 12)) :]


NOISE = words('%|%%|!|?|=| |\t|\f|\\|\n|\r|(|)|\'|"|"""|#|:|;|x|é|-n 5|time|timeit|\0|\u2028|\ufeff')
CELL_LINES = words(
    "x = f(1)|import os|if x:|    y = 2|  z = 3|# note||%time f(x)|%timeit -n 5 f(x)|y = %time f(x)|%%time|%%timeit"
    "|%%bash|%%capture|!ls \\|a = !ls|    !ls|f?|f(|)|s = '''|'''|pip install a|%time f(x, \\|@f|def f(): pass"
)
CELLS = st.lists(joined(CELL_LINES | CELL_LINES | joined(NOISE | CELL_LINES, most=4), "\n", 5), min_size=1, max_size=4)
KEYS = words("cells|source|cell_type|code|metadata|language_info|name|version|findings|path|count|definition")
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=12,
).map(lambda value: json.dumps(value).encode())


@fuzzed(damaged(CELLS.map(lambda cells: notebook(*cells))) | JSON)
def test_a_damaged_notebook_is_read_or_refused(raw):
    try:
        source = decode_source(NOTEBOOK, raw)
    except SourceError as error:
        assert "notebook" in error.reason or "merge" in error.reason
    else:
        assert syntax.syntax_problem(source.text) is None


@fuzzed(CELLS)
def test_any_cells_make_one_module_with_their_code_in_place(cells):
    source = decode_source(NOTEBOOK, notebook(*cells))
    assert syntax.syntax_problem(source.text) is None
    for cell, text in zip(source.cells, cells, strict=True):
        assert cell.lines == text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        plain = source.lines[cell.place.rows_above : cell.last_row]
        for row, (read, written) in enumerate(zip(plain, cell.lines, strict=True), 1):
            column = None if cell.plain.is_blanked else cell.plain.masked.get(row, 1)
            assert column is None or read[column - 1 :] == written[column - 1 :]
    for magic in source.timing_magics:
        row, column = magic.span.start
        assert source.lines[row - 1][column - 1 :].startswith("pass")
        assert source.written_lines(row, row)[0][: magic.span.end.column - 1].endswith(magic.name)
        assert row <= magic.last_row <= source.cell_at(row).last_row


@fuzzed(CELLS, st.integers(0, 30), words("new\n|import new\n|\nnew"))
def test_an_edit_adds_its_line_to_one_cell_and_leaves_the_magics(cells, number, content):
    raw = notebook(*cells)
    source = decode_source(NOTEBOOK, raw)
    row = number % (len(source.lines) - 1) + 1
    column = 1 if content.endswith("\n") else len(source.lines[row - 1]) + 1
    edits = place(source, [insertion(Position(row, column), content)])
    try:
        result = edits and rewritten(NOTEBOOK, raw, edits)
    except RewriteError:
        return
    if result:
        after = decode_source(NOTEBOOK, result)
        assert sum(old != new for old, new in zip(cells, sources_of(result), strict=True)) == 1
        assert content.strip() in [line.strip() for line in after.lines]
        assert [each.is_cell for each in after.timing_magics] == [each.is_cell for each in source.timing_magics]


COMMENTS = joined(
    words("# torchlint: ignore|# torchlint:ignore-file|# noqa|# NOQA:|[|]|TL101|TL301|chained-to|E501|,| |:|#|why|é|\f")
)
STATEMENTS = st.sampled_from(
    [
        "x = 1 {}",
        "{}",
        "f(a, {}\n  b)",
        "if x: {}\n  pass",
        "s = '''\n# noqa\n''' {}",
        "x = 1 + \\\n 2 {}",
        "'# noqa' {}",
    ]
)


@fuzzed(joined(NOISE | COMMENTS | STATEMENTS, most=12))
def test_directives_are_found_where_they_stand_in_any_text(text):
    source = decode_source(MODULE, text.replace("\0", "").encode())
    for directive in suppression.directives(source):
        assert source.excerpt(directive.span).startswith("#")
        assert directive.span.start.row in directive.rows
        assert all(each in source.excerpt(directive.selectors_span) for each in directive.selectors or ())


@fuzzed(st.lists(st.tuples(STATEMENTS, COMMENTS), max_size=5))
def test_a_directive_covers_its_statement_and_removing_it_keeps_the_code(parts):
    text = "".join(statement.format(f"# {comment}") + "\n" for statement, comment in parts)
    source, tree = decode_source(MODULE, text.encode()), ast.parse(text)
    found = suppression.directives(source)
    spans = [range(each.lineno, getattr(each, "test", each).end_lineno + 1) for each in tree.body]
    for directive in (each for each in found if each.form != "ignore-file"):
        row = directive.span.start.row
        assert directive.rows == next((each for each in spans if row in each), range(row, row + 1))
    for unused in unused_suppression.find(source, found, {}, registry.installed_rules()):
        cleaned = apply_edits(text, unused.fix.edits)
        assert (cleaned != text, ast.dump(ast.parse(cleaned))) == (True, ast.dump(tree))


TEXT = st.text(st.characters(), max_size=5)
COUNTS = st.dictionaries(st.builds(baseline.Entry, TEXT, TEXT, TEXT, TEXT), st.integers(1, 9), max_size=4).map(Counter)


@fuzzed(COUNTS, damaged(COUNTS.map(baseline.serialize)) | JSON)
def test_a_baseline_is_read_as_it_was_written_or_refused(counts, raw):
    assert baseline.serialize(baseline.parse(baseline.serialize(counts))).count(b"\n") == len(counts) + 5
    try:
        read = baseline.parse(raw)
    except UsageError:
        return
    assert baseline.parse(baseline.serialize(read)) == read


SIMPLE = words(
    "a|é = b|'é'; c|pass|f(a,\nb)|a = \\\n b|'''\ndef f():\n  a\n'''|'''\n@a\n''', b|import a|(\n a\n)|a;|a  # b \\"
    "|lambda: a|f'{a}'|a \\\n"
)
HEADERS = words(
    "def f():|async def g(a,\n b=c):|class C:|class D(a):|if a:|with a as b:|for a in b :|def h(): # a|def k() \\\n:"
    "|@a\n^def f():|@(\na)\n\n^@b\n^class C:|@ \\\n a\n^def f():|try:\n^ a\n^except b :|if a: b\n^else:"
    "|try: a\n^except b \\\n :"
)


@st.composite
def block(draw, margin="", depth=0):
    lines = []
    for _ in range(draw(st.integers(1, 3))):
        lines += [draw(words("|||# a\n|\n|\f\n|        # b\n|\f"))]
        if depth < 3 and draw(st.booleans()):
            lines += [margin + draw(HEADERS).replace("^", margin)]
            is_inline = "#" not in lines[-1] and draw(st.integers(0, 4)) == 0
            inner = margin + draw(words("  |    |\t"))
            lines += [f" {draw(SIMPLE)}\n" if is_inline else "\n" + draw(block(inner, depth + 1))]
        else:
            lines += [f"{margin}{draw(SIMPLE)}\n"]
    return "".join(lines)


def names_by_ast(tree, lines):
    fields = {id(each) for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for each in ast.walk(node)}
    return {
        (node.id, node.lineno, len(lines[node.lineno - 1].encode()[: node.col_offset].decode()) + 1)
        for node in ast.walk(tree)
        if isinstance(node, ast.Name) and id(node) not in fields  # older Pythons misplace these
    }


def names_by_libcst(tree, chunk, root):
    for node in walk(root):
        if isinstance(node, cst.Name) and not node.value.startswith("__torchlint"):
            assert tree.source.excerpt(chunk.span(node)) == node.value
            yield (node.value, *chunk.span(node).start)
        elif isinstance(node, (cst.FunctionDef, cst.ClassDef)) and (body := tree.deferred_body(node)):
            yield from names_by_libcst(tree, *tree.parse_body(body, "function"))
        elif isinstance(node, (cst.FunctionDef, cst.ClassDef, cst.Lambda)):
            yield from names_by_libcst(tree, chunk, node.body)


@fuzzed(block(), st.booleans(), st.integers(1, 40))
def test_definitions_parsed_apart_put_every_name_where_python_does(text, is_trimmed, piece):
    source = decode_source(MODULE, (text.rstrip() if is_trimmed else text).encode())
    found = outline(source)
    with mock.patch.object(syntax, "PIECE_CHARACTERS", piece):
        in_pieces = outline(source)
    assert (in_pieces.imports, in_pieces.definitions, in_pieces.bodies) == (
        found.imports,
        found.definitions,
        found.bodies,
    )
    if found.rejection is None and is_accepted_by_libcst(source.text):
        tree = Tree(source, found)
        names = set(names_by_libcst(tree, tree.skeleton, tree.skeleton.module))
        assert names >= names_by_ast(ast.parse(source.text), source.lines)
        assert all(
            source.lines[each.first - 1].split()[0].startswith(("@", "def", "async", "class"))
            for each in found.definitions
        )


SCRIPT_LINES = CELL_LINES | words("# %%|# In[1]:|>>> x = 1|... y|%%timeit a = 1|%%timeit -n 1 (|git clone a|x = (1|%2)")


@fuzzed(joined(SCRIPT_LINES | NOISE, "\n", 12))
def test_an_exported_script_keeps_its_rows_and_its_code_in_place(text):
    try:
        source = decode_source(MODULE, text.encode())
    except SourceError:
        return
    written = source.written_lines(1, len(source.lines))
    assert "\n".join(written) == parsable(source.decoded) and len(written) == len(source.lines)
    for line, plain in zip(written, source.lines, strict=True):
        assert line != "x = f(1)" or plain in (line, "")
    if source.lines != written:
        assert syntax.syntax_problem(source.text) is None
        api.check_source(text, "a.py", isolated=True)


SETTING_LINES = words(
    "a: 1|a:|  b: &x [1, *x]|  <<: *x|c: *x|- 1|d: !!python/object:os.system 1|e: !!int x|f: ${a.b}|? [1]|: 2|---"
    '|h: 2001-13-45|i: =|j: 0x_|k: !!float|a = 1|[t]|[[t]]|t.u = {v = 1}|"" = 1|w = 1979-05-27|{"a": 1|,"b": {"c": [|]}'
    "|}|g: 1e999|<<: [1, *x]|l: !!set {a}|m: 1:2:3|&y n: *y"
)


@fuzzed(damaged(joined(SETTING_LINES | NOISE, "\n", 10).map(str.encode)) | JSON, words(".yaml|.json|.toml"))
def test_a_configuration_file_is_a_table_with_places_or_unknown(raw, suffix):
    path = Path("/settings").with_suffix(suffix)
    with unsaved({path: raw}):
        table = ConfigurationFiles(path.parent).table(path)
    for entry in (entry for each in (table.within() if table else ()) for entry in each.entries.values()):
        assert Position(1, 1) <= entry.span.start <= entry.span.end
        Excerpt.of(entry.source, entry.span)
