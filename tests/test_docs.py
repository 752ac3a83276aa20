"""The README's and the manual's examples are run, and the generated pages are current."""

import doctest
import re
import runpy
import shlex
import shutil

import pytest
import yaml
from command_line import invoke
from support import ROOT, write

from torchlint.cli import main
from torchlint.engine.settings import KEYS

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.rglob("*.md"))]
_WRITING_FLAGS = {"--fix", "--add-ignore", "--write-baseline", "--output-file", "-o"}


def blocks(language, holding=""):
    return [
        pytest.param(block, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, block in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
        if holding in block
    ]


def commands_in(block):
    """Each torchlint command that needs no GPU, with the output shown for it."""
    for step in re.split(r"^\$ ", block, flags=re.M)[1:]:
        command, _, shown = step.partition("\n")
        words = shlex.split(command, comments=True)
        if words[0] == "torchlint" and "--verify" not in words:
            yield words[1:], shown


@pytest.mark.parametrize("block", [each for each in blocks("console") if any(commands_in(each.values[0]))])
def test_a_command_prints_what_is_shown(tmp_path, block):
    """`...` stands for any text. Commands that write run in a copy of the repository's samples."""
    folder = ROOT
    if any(_WRITING_FLAGS.intersection(arguments) for arguments, _ in commands_in(block)):
        folder = write(tmp_path, {})
        for name in ("examples", "fixtures"):
            shutil.copytree(ROOT / name, folder / name)
    for arguments, shown in commands_in(block):
        done = invoke(folder, *arguments)
        assert done.exit_code in (0, 1), done.output
        assert doctest.OutputChecker().check_output(shown.strip(), done.output.strip(), doctest.ELLIPSIS), done.output


@pytest.mark.parametrize("block", blocks("pycon"))
def test_a_python_example_gives_what_is_shown(monkeypatch, block):
    monkeypatch.chdir(ROOT)
    failed, attempted = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(block, {}, "page", None, 0))
    assert (failed, attempted > 0) == (0, True)


@pytest.mark.parametrize("block", blocks("toml", "[tool.torchlint"))
def test_example_settings_are_accepted(tmp_path, block):
    assert invoke(write(tmp_path, {"pyproject.toml": block, "a.py": ""})).output == "No findings in 1 file.\n"


@pytest.mark.parametrize("block", blocks("yaml"))
def test_an_integration_uses_hooks_inputs_and_flags_that_exist(tmp_path, block):
    document = yaml.safe_load(block)
    hooks = [hook["id"] for repo in document.get("repos", ()) for hook in repo["hooks"]]
    assert set(hooks) <= {hook["id"] for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())}
    steps = [step for job in document.get("jobs", {}).values() for step in job["steps"]]
    assert all(step["if"] == "always()" for step in steps if "upload-sarif" in step["uses"])
    inputs = [step["with"] for step in steps if "torchlint" in step["uses"]]
    assert {key for each in inputs for key in each} <= set(yaml.safe_load((ROOT / "action.yml").read_text())["inputs"])
    lines = [each["args"] for each in inputs] + re.findall(r"- torchlint (.*)", block)
    assert hooks or lines
    for line in lines:
        assert invoke(write(tmp_path, {"src/a.py": ""}), *shlex.split(line)).exit_code == 0


def test_the_rule_pages_are_current():
    written = {path.relative_to(DOCS).as_posix(): path.read_text("utf-8") for path in DOCS.glob("rules/*.md")}
    written["rules.md"] = (DOCS / "rules.md").read_text("utf-8")
    assert written == runpy.run_path(str(DOCS / "rules.py"))["pages"](), "run `python docs/rules.py`"


def test_the_page_on_writing_rules_shows_the_example_as_it_is():
    example = (ROOT / "examples" / "plugin" / "torchlint_anomaly.py").read_text()
    assert f"```python\n{example}```" in (DOCS / "writing-rules.md").read_text()


def test_every_option_and_setting_is_documented():
    manual = (DOCS / "configuration.md").read_text() + (DOCS / "verify.md").read_text()
    names = [*(each.opts[0] for each in main.params if each.name != "paths"), *KEYS]
    assert [name for name in names if not re.search(rf"`{name}[` ]", manual)] == []


@pytest.mark.parametrize(
    "page", [each for each in PAGES if "](" in each.read_text("utf-8")], ids=lambda page: page.stem
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
