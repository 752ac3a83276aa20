"""What `docs/architecture.md` says of the layout. import-linter checks the layers."""

import ast
import re
from collections import Counter

import grimp
from support import FIXTURES, ROOT

from torchlint.engine.registry import installed_rules
from torchlint.libraries.registry import known


def test_the_evaluator_is_the_one_import_cycle():
    graph = grimp.build_graph("torchlint", exclude_type_checking_imports=True, cache_dir=None)
    below = {each: graph.find_upstream_modules(each) for each in graph.modules}
    cycles = {frozenset({each, *(other for other in below[each] if each in below[other])}) for each in below}
    packages = [{each.rpartition(".")[0] for each in cycle} for cycle in cycles if len(cycle) > 1]
    assert packages == [{"torchlint.analysis.values"}]


def test_no_folder_of_verify_is_a_heap():
    folders = Counter(path.parent for path in (ROOT / "torchlint" / "verify").rglob("*.py"))
    assert max(folders.values()) <= 16


def test_no_analysis_names_a_library():
    foreign = known.packages - {"torch"}
    named = set()
    for path in (ROOT / "torchlint" / "analysis").rglob("*.py"):
        tree = ast.parse(path.read_text())
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        strings = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in docstrings)
        names = (re.match(r"\w*(?=\.|$)", each) for each in strings if isinstance(each, str))
        named |= {(path.name, each[0]) for each in names if each and each[0] in foreign}
    assert named == set()


def test_each_rule_has_a_folder_of_fixtures():
    rules = {rule.name.replace("-", "_") for rule in installed_rules() if rule.code >= "TL100"}
    checked = {rule.name.replace("-", "_") for rule in installed_rules() if rule.check}
    assert checked <= {each.name for each in FIXTURES.iterdir()} <= rules
