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
