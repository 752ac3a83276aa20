"""Worker counts that configuration files give."""

import pytest
from support import lint, write

PROGRAM = """
import argparse, json, os, tomllib
from dataclasses import dataclass, field
from pathlib import Path
import hydra, pydantic, typer, yaml
from omegaconf import OmegaConf
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from transformers import HfArgumentParser
{}
"""
LOOP = "[len(each) for each in DataLoader(ImageFolder('x'), num_workers={})]"
HYDRA = "@hydra.main(config_path='conf', config_name='top')\ndef main(cfg):\n    "
RECORD = "@dataclass\nclass Data:\n    root: str = 'x'\n    workers: int = 4\n"
WAYS = {
    "yaml": ({"a.yaml": "data:\n  workers: COUNT"}, LOOP.format("yaml.safe_load(open('a.yaml'))['data']['workers']")),
    "json": (
        {"conf/a.json": '{\n\t"workers": COUNT\n}'},
        LOOP.format("json.load(open(os.path.join(here, 'conf', 'a.json'))).get('workers', 2)"),
    ),
    "toml": (
        {"a.toml": "[data]\nworkers = COUNT"},
        LOOP.format("tomllib.load((Path(__file__).parent / 'a.toml').open('rb'))['data']['workers']"),
    ),
    "merge key": (
        {"a.yaml": "base: &b\n  workers: COUNT\ndata:\n  <<: *b"},
        LOOP.format("OmegaConf.load('a.yaml').data.workers"),
    ),
    "reference": (
        {"a.yaml": "\nall: COUNT\ndata:\n  workers: ${all}"},
        LOOP.format("OmegaConf.load('a.yaml').data.workers"),
    ),
    "merged": (
        {"a.yaml": "workers: 3", "b.yaml": "x: 1\nworkers: COUNT"},
        LOOP.format(
            "OmegaConf.merge(OmegaConf.load('a.yaml'), OmegaConf.load('b.yaml'), OmegaConf.from_cli()).workers"
        ),
    ),
    "picked": (
        {"a.yaml": "x: 1\nworkers: COUNT", "b.yaml": "x: 2\nworkers: COUNT"},
        LOOP.format("yaml.safe_load(open(input()))['workers']"),
    ),
    "defaults list": (
        {
            "conf/top.yaml": "defaults:\n  - data: big\n  - _self_",
            "conf/data/big.yaml": "x: 1\nworkers: COUNT",
            "conf/data/other.yaml": "workers: 3",
        },
        HYDRA + LOOP.format("cfg.data.workers"),
    ),
    "global package": (
        {
            "conf/top.yaml": "defaults: [_self_, {trial: a}]\nworkers: 3",
            "conf/trial/a.yaml": "# @package _global_\nworkers: COUNT",
        },
        HYDRA + LOOP.format("cfg.workers"),
    ),
    "instantiated": (
        {
            "conf/top.yaml": "loader:\n  num_workers: COUNT\n  _target_: torch.utils.data.DataLoader\n"
            "  dataset:\n    _target_: torchvision.datasets.ImageFolder"
        },
        HYDRA + "[len(each) for each in hydra.utils.instantiate(cfg.loader)]",
    ),
    "parser of records": (
        {"run.yaml": "root: y\nworkers: COUNT"},
        RECORD + "(data,) = HfArgumentParser((Data,)).parse_args_into_dataclasses()\n" + LOOP.format("data.workers"),
    ),
    "spread": (
        {"run.yaml": "root: y\nworkers: COUNT"},
        RECORD + LOOP.format("Data(**yaml.safe_load(open(input()))).workers"),
    ),
    "validated": (
        {"run.yaml": "data:\n  workers: COUNT"},
        "class Data(pydantic.BaseModel):\n    workers: int = 4\nclass Run(pydantic.BaseModel):\n    data: Data\n"
        + LOOP.format("Run.model_validate(yaml.safe_load(open('run.yaml'))).data.workers"),
    ),
}


def found(folder, files, code):
    return lint(
        write(
            folder,
            {
                **{name: text.encode() if isinstance(text, str) else text for name, text in files.items()},
                "a.py": PROGRAM.format(code),
            },
        )
    )


@pytest.mark.parametrize("way", WAYS)
def test_the_file_decides_and_its_line_is_shown(tmp_path, way):
    files, code = WAYS[way]
    assert found(tmp_path, {name: text.replace("COUNT", "8") for name, text in files.items()}, code) == []
    (finding,) = found(tmp_path, {name: text.replace("COUNT", "0") for name, text in files.items()}, code)
    place = finding.related[-1]
    assert (finding.code, "COUNT" in files[place.path.relative_to(tmp_path).as_posix()], place.start.row) == (
        "TL203",
        True,
        2,
    )
    assert finding.fix is None


def test_files_that_disagree_leave_it_unknown(tmp_path):
    assert found(tmp_path, {"a.yaml": "workers: 0", "b.yaml": "workers: 8"}, WAYS["picked"][1]) == []


def test_a_file_overrides_a_flag_s_default_only_if_it_fits(tmp_path):
    code = (
        "parser = argparse.ArgumentParser()\nparser.add_argument('--lr')\nparser.add_argument('--workers', default=0)\n"
    )
    code += "parser.set_defaults(**yaml.safe_load(input()))\n" + LOOP.format("parser.parse_args().workers")
    assert len(found(tmp_path, {"a.yaml": "workers: 8\nimage: x\nports: 1"}, code)) == 1
    assert found(tmp_path, {"a.yaml": "workers: 8\nlr: 1"}, code) == []


def test_typer_s_option_is_a_flag(tmp_path):
    (finding,) = found(tmp_path, {}, "def main(workers: int = typer.Option(0)):\n    " + LOOP.format("workers"))
    assert "`--workers` defaults to 0" in finding.message


def decorated(arguments, before="", parameter="cfg", count="cfg.data.workers"):
    return f"{before}\n@hydra.main({arguments})\ndef main({parameter}):\n    " + LOOP.format(count)


CURRENT = "'conf', 'top', version_base=None"
NO_WORKERS = {"conf/top.yaml": "data: {workers: 0}"}
GROUP = {"conf/data/a.yaml": "workers: 0", "conf/data/b.yaml": "workers: 8"}
TOP_AGAINST_GROUP = {**GROUP, "conf/top.yaml": "defaults: [{data: b}]\ndata: {workers: 0}"}
OPTIONAL = "defaults: [{data: a}, {optional local: mine}]\n"
STORE = "from hydra.core.config_store import ConfigStore as Store\nStore.instance().store('mine', {}, 'local')"
PLUGIN = "from hydra.plugins.search_path_plugin import SearchPathPlugin\nclass More(SearchPathPlugin): ..."
SCHEMA = "@dataclass\nclass Data:\n    workers: int = 0\n@dataclass\nclass Run:\n    data: Data\n"


@pytest.mark.parametrize(
    ("files", "code", "deciding"),
    [
        (TOP_AGAINST_GROUP, decorated(CURRENT), "top.yaml"),
        ({**GROUP, "conf/top.yaml": "defaults: [{data: b}, {override data: a}]"}, decorated(CURRENT), "a.yaml"),
        ({**GROUP, "conf/top.yaml": "defaults: [{data: a}]\ndata:\n  workers: ???"}, decorated(CURRENT), "a.yaml"),
        ({**GROUP, "conf/top.yaml": OPTIONAL}, decorated(CURRENT), "a.yaml"),
        (
            {**GROUP, "conf/top.yaml": OPTIONAL, "test_a.py": f"{STORE}\ndef test_a(): ..."},
            decorated(CURRENT),
            "a.yaml",
        ),
        ({**GROUP, "conf/top.yaml": "defaults: [{data: '???'}]\ndata: {workers: 0}"}, decorated(CURRENT), "top.yaml"),
        (
            {
                "conf/top.yaml": "defaults: [{override hydra/sweeper: x}, {override hydra/sweeper/y: z}]\n"
                "data: {workers: 0}"
            },
            decorated(CURRENT),
            "top.yaml",
        ),
        (NO_WORKERS, decorated("'conf', version_base='1.2'"), "top.yaml"),
        (NO_WORKERS, decorated("'conf/top.yaml'"), "top.yaml"),
        ({"top.yaml": "data: {workers: 0}"}, decorated("config_name='top'"), "top.yaml"),
        ({"conf/top.yml": "data: {workers: 0}"}, decorated("'conf', 'top.yml', '1.1'"), "top.yml"),
    ],
)
def test_hydra_s_deciding_file_is_shown(tmp_path, files, code, deciding):
    (finding,) = found(tmp_path, files, code)
    assert finding.related[-1].path.name == deciding


NOT_UNDERSTOOD = {
    "the order depends on the release": (TOP_AGAINST_GROUP, decorated("'conf', 'top'")),
    "the version isn't known": (NO_WORKERS, decorated("'conf', 'top', input()")),
    "the folder isn't known": ({"top.yaml": "data: {workers: 0}"}, decorated("input(), 'top'")),
    "no folder is searched": ({"top.yaml": "data: {workers: 0}"}, decorated("config_name='top', version_base=None")),
    "the primary file is missing": ({"conf/other.yaml": "data: {workers: 0}"}, decorated(CURRENT)),
    "a file is missing": ({"conf/top.yaml": "defaults: [_self_, base]\ndata: {workers: 0}"}, decorated(CURRENT)),
    "an optional file is broken": (
        {**GROUP, "conf/top.yaml": OPTIONAL, "conf/local/mine.yaml": "["},
        decorated(CURRENT),
    ),
    "a file includes itself": ({"conf/top.yaml": "defaults: [top, top]\ndata: {workers: 0}"}, decorated(CURRENT)),
    "the options disagree": ({**GROUP, "conf/top.yaml": "defaults: [{data: '???'}]"}, decorated(CURRENT)),
    "the primary files disagree": (
        {**NO_WORKERS, **GROUP, "conf/big.yaml": "defaults: [{data: b}]"},
        decorated("'conf', version_base=None"),
    ),
    "its own list is replaced": ({**NO_WORKERS, "conf/hydra/config.yaml": "defaults: []"}, decorated(CURRENT)),
    "an override fits nothing": (
        {"conf/top.yaml": "defaults: [{override hydra/env@x: y}]\ndata: {workers: 0}"},
        decorated(CURRENT),
    ),
    "a store": ({**GROUP, "conf/top.yaml": OPTIONAL, "store.py": STORE}, decorated(CURRENT)),
    "a store by its full name": (
        {**GROUP, "conf/top.yaml": OPTIONAL},
        decorated(CURRENT, "hydra.core.config_store.ConfigStore.instance().store('mine', {}, 'local')"),
    ),
    "a plugin": ({**GROUP, "conf/top.yaml": OPTIONAL, "hydra_plugins/more.py": PLUGIN}, decorated(CURRENT)),
    "a search path": ({**GROUP, "conf/top.yaml": OPTIONAL + "hydra: {searchpath: ['pkg://x']}"}, decorated(CURRENT)),
    "an annotation": ({}, decorated(CURRENT, SCHEMA, "cfg: Run")),
    "a fallback": ({}, decorated(CURRENT, count="cfg.data.get('workers', 0)")),
    "a merge": ({"a.yaml": "n: 0"}, decorated(CURRENT, count="OmegaConf.merge(OmegaConf.load('a.yaml'), cfg.data).n")),
    "a merge with a part": (
        {"a.yaml": "n: 0", "conf/top.yaml": "data: {n: 8}"},
        decorated(CURRENT, count="OmegaConf.merge(OmegaConf.load('a.yaml'), cfg.data).n"),
    ),
    "a table behind a resolver": (
        {
            "conf/top.yaml": "defaults: [base]\nloader:\n  _target_: torch.utils.data.DataLoader\n"
            "  dataset: {_target_: torchvision.datasets.ImageFolder}",
            "conf/base.yaml": "loader: ${usual:}",
        },
        HYDRA.replace("'top'", "'top', version_base=None")
        + "[len(each) for each in hydra.utils.instantiate(cfg.loader)]",
    ),
}


@pytest.mark.parametrize("reason", NOT_UNDERSTOOD)
def test_what_hydra_may_compose_otherwise_is_unknown(tmp_path, reason):
    assert found(tmp_path, *NOT_UNDERSTOOD[reason]) == []


@pytest.mark.parametrize(
    "text",
    [
        "data.workers: COUNT",
        "fit.data.workers: COUNT\nfit.data.root: x\nfit.trainer.max_epochs: 1",
        "data: {root: x, workers: 3}\ndata.workers: COUNT",
        "data.workers: 3\ndata: {workers: COUNT}",
        "data: {class_path: a.Data, init_args.workers: COUNT}",
        "data.class_path: a.Data\ndata.init_args.workers: COUNT\ndata.init_args.of_a_base_class: 1",
        "data: {class_path: Data, init_args: {workers: COUNT, of_a_base_class: 1}}",
    ],
)
def test_lightning_s_command_line_reads_dotted_keys_and_init_args(tmp_path, text):
    code = (
        "import lightning\nclass Data(lightning.LightningDataModule):\n"
        "    def __init__(self, root='x', workers={}, **more):\n        self.workers = workers\n"
        f"    def train_dataloader(self):\n        {LOOP.format('self.workers')}\n"
        "lightning.pytorch.cli.LightningCLI(datamodule_class=Data)"
    )
    assert found(tmp_path, {"run.yaml": text.replace("COUNT", "8")}, code.format(0)) == []
    (finding,) = found(tmp_path, {"run.yaml": text.replace("COUNT", "0")}, code.format(8))
    assert finding.related[-1].path.name == "run.yaml"


BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: *a{n}, b: *a{n}, c: [*a{n}, *a{n}]}}\n" for n in range(200)
)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("workers: 0\n  broken: [", 0),
        (b"\xff\xfe\x00workers: 0", 0),
        ("workers: 0\nrest: " + "[" * 90_000, 0),
        ("workers: 0\n#" + "x" * 1_000_000, 0),
        ("workers: !!python/object/apply:os.mkdir [ran]", 0),
        ("workers: !!int zero", 0),
        ("workers: ${workers}", 0),
        ("- workers", 0),
        (BOMB + "workers: 0", 1),
        ("a: &a {b: *a}\nworkers: 0", 1),
    ],
    ids=lambda each: str(each)[:24],
)
def test_a_hostile_file_is_only_data(tmp_path, monkeypatch, text, count):
    monkeypatch.chdir(tmp_path)
    assert len(found(tmp_path, {"a.yaml": text}, WAYS["picked"][1])) == count
    assert not (tmp_path / "ran").exists()


def test_composing_stays_quick_with_aliases_and_references_that_multiply(tmp_path):
    doubling = "".join(f"t{n}: ${{t{n + 1}}}${{t{n + 1}}}\n" for n in range(60)) + "t60: x\n"
    files = {"conf/base.yaml": BOMB, "conf/top.yaml": f"defaults: [base]\n{BOMB}{doubling}workers: 0"}
    assert len(found(tmp_path, files, HYDRA + LOOP.format("cfg.workers") + ";" + LOOP.format("cfg.t0"))) == 1
