"""Settings files, and which files are checked."""

import pytest
from command_line import CHAIN, TIMER, invoke, places
from support import FIXTURES, write

from torchlint.engine.checking import Engine
from torchlint.engine.settings import Configuration

TREE = ("a.py", "gen/b.py", "src/c_pb2.py", "src/gen/d.py", "tests/unit/e.py")


def checked(folder, settings, *arguments):
    write(folder, {**dict.fromkeys(TREE, CHAIN), "torchlint.toml": settings})
    return "".join(name.rpartition("/")[2][0] for name, _ in places(folder, "--select", "TL301", *arguments))


@pytest.mark.parametrize(
    ("settings", "arguments", "left"),
    [
        ('exclude = ["gen"]', [], "ace"),
        ('exclude = ["./gen", "*_pb2.py"]', [], "ade"),
        ('exclude = ["src/gen"]\nextend-exclude = ["tests/*"]', [], "abc"),
        ('exclude = ["gen"]\nextend-exclude = ["a.py"]', ["--exclude", "tests"], "bcd"),
        ('exclude = ["gen"]', ["--extend-exclude", "tests,a.py"], "c"),
        ('exclude = ["gen"]', ["gen/b.py", "a.py"], "ab"),
        ('exclude = ["gen"]', ["gen/b.py", "src/gen", "a.py", "--force-exclude"], "a"),
        ('exclude = ["src", "*_pb2.py"]', ["src"], "d"),
        ('per-file-ignores = {"tests/*" = ["TL3"], "*_pb2.py" = ["chained-to"], "a.py" = ["TL101"]}', [], "abd"),
        ('per-file-ignores = {"!src/*" = ["ALL"]}', [], "cd"),
        ('per-file-ignores = {"!gen" = ["ALL"]}', [], "bd"),
    ],
)
def test_patterns(tmp_path, settings, arguments, left):
    assert checked(tmp_path, settings, *arguments) == left


def test_an_absolute_path_can_be_excluded(tmp_path):
    assert checked(tmp_path, "", "--exclude", tmp_path / "gen") == "acde"


def test_a_setting_s_patterns_start_at_its_file_and_a_flag_s_at_the_working_folder(tmp_path):
    checked(tmp_path, 'exclude = ["src/gen"]')
    assert places(tmp_path / "src", "--select", "TL301") == [("c_pb2.py", "TL301")]
    assert places(tmp_path / "src", "--select", "TL301", "--extend-exclude", "./c_pb2.py") == []


def test_the_nearest_file_wins_and_flags_override_it(tmp_path):
    settings = {"pyproject.toml": '[tool.torchlint]\nignore = ["TL301"]\n', "own/torchlint.toml": 'select = ["TL301"]'}
    write(tmp_path, {"src/a.py": CHAIN, "src/pyproject.toml": "[project]\n", "own/b.py": CHAIN, **settings})
    both = [("own/b.py", "TL301"), ("src/a.py", "TL301")]
    assert places(tmp_path) == both[:1]
    assert places(tmp_path, "--isolated") == places(tmp_path, "--select", "TL301") == both
    assert places(tmp_path, "--config", "own/torchlint.toml") == both
    assert places(tmp_path, "--config", "pyproject.toml") == []


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("selcet = []", "unknown key `selcet`; did you mean `select`?"),
        ("per_file_ignores = {}", "did you mean `per-file-ignores`?"),
        ('ignore = ["chained_to"]', "did you mean `chained-to`?"),
        ('per-file-ignores = {"a.py" = ["unsynchronised-timer"]}', "did you mean `unsynchronized-timer`?"),
        ('per-file-ignores = {"a.py" = "TL101"}', "each with a list of rules"),
        ('exclude = "build"', "must be a list of strings"),
        ('exclude = ["a\\\\"]', "malformed pattern"),
        ('clocks = ["now()"]', "takes names such as"),
        ('src = ["absent"]', "`src` names `absent`, which isn't a folder"),
        ('fail-on = "fatal"', "`fail-on` must be"),
        ("select = [", "invalid TOML"),
    ],
)
def test_bad_settings_are_named(tmp_path, settings, said):
    done = invoke(write(tmp_path, {"src/a.py": "", "src/torchlint.toml": settings}))
    assert (done.exit_code, "torchlint.toml: " in done.stderr, said in done.stderr) == (2, True, True)


def test_what_a_project_teaches_reaches_the_analyses(tmp_path):
    settings = 'waiting-functions = ["lib.wait"]\nclocks = ["now"]\nloader-classes = ["Feed"]\ncostly-readers = ["get"]'
    project = Engine(Configuration()).project_of(write(tmp_path, {"torchlint.toml": settings}) / "a.py")
    assert project.vocabulary == ({"lib.wait"}, {"now"}, {"Feed"}, {"get"})


def test_src_says_where_imports_are(tmp_path):
    timer = TIMER.replace("net = torch.nn.Linear(2, 2).cuda()", "from nets import net")
    write(tmp_path, {"a.py": timer, "libs/one/nets.py": "import torch\nnet = torch.nn.Linear(2, 2).cuda()\n"})
    assert "warning TL101" not in invoke(tmp_path).stdout
    assert "warning TL101" in invoke(write(tmp_path, {"torchlint.toml": 'src = ["libs/*"]'})).stdout


def test_environments_and_ignored_files_are_skipped_unless_named(tmp_path):
    skipped = ("env/b.py", "conda/c.py", "out/d.py", ".ipynb_checkpoints/e.py")
    marks = {"env/pyvenv.cfg": "", "conda/conda-meta/history": "", ".gitignore": "out/\n[z-a]\n"}
    write(tmp_path, {"a.py": CHAIN, **dict.fromkeys(skipped, CHAIN), **marks})
    assert places(tmp_path) == [("a.py", "TL301")]
    assert len(places(tmp_path, *skipped)) == 4
    assert places(tmp_path, "--force-exclude", *skipped) == [("out/d.py", "TL301")]


def test_an_excluded_file_has_no_findings_even_when_another_leads_to_it(tmp_path):
    case = FIXTURES / "cuda_in_collate/collate_assigned_later_bad"
    write(tmp_path, {path.name: path.read_bytes() for path in case.glob("*.py")})
    assert places(tmp_path, "--select", "TL201", "embedder.py") == [("shipping.py", "TL201")]
    assert places(tmp_path, "--select", "TL201", "--exclude", "shipping.py") == []
