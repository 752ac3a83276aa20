"""Every `# expect:` mark in the fixtures is reported, and nothing else is."""

import re

import pytest
from support import CASES, FIXTURES, copy_case, lint

from torchlint.engine.checking import Engine
from torchlint.engine.registry import installed_rules
from torchlint.engine.selection import collect
from torchlint.engine.settings import Configuration
from torchlint.rule import Severity

RULES = {rule.code: rule for rule in installed_rules()}
# Without TL309, TL302's near misses would pass just by being small.
CHECKED_EVERYWHERE = ["TL309", *(code for code, rule in RULES.items() if not rule.is_opt_in)]


def marks(case):
    source = FIXTURES / case
    found = set()
    for path in source.rglob("*.py") if source.is_dir() else [source]:
        name = path.relative_to(source if source.is_dir() else source.parent).as_posix()
        for row, line in enumerate(path.read_text("utf-8").splitlines(), 1):
            mark = line.partition("# expect:")[2]
            for code in set(re.findall(r"TL\d{3}", mark)) & set(RULES):
                found.add((name, row, code, "(note)" in mark or RULES[code].severity is Severity.NOTE))
    return found


@pytest.mark.parametrize("case", CASES)
def test_findings_are_the_marked_ones(tmp_path, case):
    select = ["ALL"] if "opt_in" in case else CHECKED_EVERYWHERE
    found = [
        (
            each.site.path.relative_to(tmp_path).as_posix(),
            each.site.start.row,
            each.code,
            each.severity is Severity.NOTE,
        )
        for each in lint(copy_case(case, tmp_path), select=select)
    ]
    assert sorted(found) == sorted(marks(case))


def verdicts(case):
    source = FIXTURES / case
    for path in source.rglob("*.py") if source.is_dir() else [source]:
        for row, line in enumerate(path.read_text("utf-8").splitlines(), 1):
            yield from ((path.name, row, each) for each in re.findall(r"# checked: (\w+)", line))


@pytest.mark.parametrize("case", [case for case in CASES if any(verdicts(case))])
def test_verdicts_are_the_marked_ones(tmp_path, case):
    outcome = Engine(Configuration(is_isolated=True), lists_checked=True).run(collect([copy_case(case, tmp_path)]))
    assert set(verdicts(case)) <= {
        (each.site.path.name, each.site.start.row, str(each.verdict.status)) for each in outcome.checked
    }


@pytest.mark.parametrize(
    "rule", [each for each in RULES.values() if "```python" in each.page], ids=lambda rule: rule.code
)
def test_a_rule_flags_its_example_and_spares_its_advice(tmp_path, rule):
    wrong, right = re.findall(r"```python\n(.*?)```", rule.page, re.DOTALL)[:2]
    (tmp_path / "wrong.py").write_text(wrong)
    (tmp_path / "right.py").write_text(right)
    assert {each.code for each in lint(tmp_path / "wrong.py", select=[rule.code])} == {rule.code}
    assert lint(tmp_path / "right.py") == []
