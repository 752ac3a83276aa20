import pytest
from command_line import CHAIN, install_rule
from notebooks import notebook, sources_of
from support import snapshot, write

from torchlint import api

CHAINS = {"select": ["TL301"]}
MERGED = CHAIN.replace("(torch.half).cuda()", '("cuda", torch.half)')


@pytest.mark.parametrize("opening", ["", "\ufeff", "# é\r\n", "# coding: latin-1\n# é\n", "# coding: latin-1\n# 中\n"])
def test_fixing_text_keeps_the_rest_of_it(tmp_path, opening):
    assert api.fix_source(opening + CHAIN, tmp_path / "a.py", settings=CHAINS) == opening + MERGED
    assert snapshot(tmp_path) == {}


def test_a_notebook_s_text_can_be_checked_and_fixed(tmp_path):
    text = notebook("md:é", CHAIN).decode()
    assert [each.site.cell_number for each in api.check_source(text, tmp_path / "a.ipynb", settings=CHAINS)] == [2]
    assert sources_of(api.fix_source(text, tmp_path / "a.ipynb", settings=CHAINS)) == ["md:é", MERGED]


def test_the_nearest_settings_apply_unless_isolated(tmp_path):
    write(tmp_path, {"a.py": CHAIN, "b.py": CHAIN, "torchlint.toml": 'exclude = ["a.py"]'})
    assert [len(api.check([tmp_path], settings=CHAINS, isolated=each)) for each in (False, True)] == [1, 2]


def test_a_failure_is_raised_with_the_other_files_findings(tmp_path, monkeypatch):
    install_rule(monkeypatch, lambda module: 1 / 0, trigger="trouble")
    with pytest.raises(api.InternalError, match=r"XX001 while checking .*a\.py: ZeroDivisionError") as caught:
        api.check(write(tmp_path, {"a.py": "trouble = 1\n", "b.py": CHAIN}))
    assert [each.site.path.name for each in caught.value.diagnostics] == ["b.py"]
