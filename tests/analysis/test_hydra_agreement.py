"""Composing is held to Hydra itself. `TORCHLINT_LAYOUTS=3000 pytest -s` tries more layouts, and prints the counts."""

import os
import re
import warnings
from collections import Counter

import hydra
from hydra_layouts import Layout
from omegaconf import DictConfig, ListConfig
from omegaconf.errors import OmegaConfBaseException

from torchlint.project import defaults_lists, merging
from torchlint.project.configuration import ConfigurationFiles
from torchlint.project.defaults_lists import Version
from torchlint.project.tables import NOTHING_KNOWN, UNREADABLE, Table

LAYOUTS = int(os.environ.get("TORCHLINT_LAYOUTS", 60))
KEYS = ("n", "m", "data", "train", "inner", "reader", "model", "trial", "x", "parts", "defaults", "hydra")


def hydras(folder, layout, chosen=()):
    """A configuration for each choice that the command line must make. Empty if Hydra refuses one."""
    try:
        with warnings.catch_warnings(), hydra.initialize_config_dir(str(folder), version_base=None):
            warnings.simplefilter("ignore")
            hydra.version.setbase(layout.version)
            found = hydra.compose(layout.name, list(chosen))
        return [found]
    except Exception as error:  # it also refuses by assertions and by running out of stack
        if not (asked := re.match(r"You must specify '(.*?)'", str(error))):
            return []
    options = sorted((folder / asked[1].partition("@")[0]).glob("*.yaml"))
    every = [hydras(folder, layout, (*chosen, f"{asked[1]}={option.stem}")) for option in options]
    return [each for found in every for each in found] if all(every) else []


def compare(ours, theirs, keys, counts):
    for key in dict.fromkeys([*KEYS, *theirs]):
        found = merging.look_up(ours, (*keys, key))
        try:
            value = theirs[key]
        except OmegaConfBaseException:  # not set, `???`, or a broken reference
            assert found is None or found.value is UNREADABLE, (*keys, key)
            continue
        assert found is not None, (*keys, key)
        if isinstance(value, DictConfig):
            assert found.value is UNREADABLE or isinstance(found.value, Table), (*keys, key)
            if len(keys) < 5:  # a table may refer to one above it
                compare(ours, value, (*keys, key), counts)
            continue
        assert found.value is UNREADABLE or (type(found.value), found.value) == (type(value), value), (*keys, key)
        counts["values"] += not isinstance(value, ListConfig)
        counts["known values"] += found.value is not UNREADABLE


def test_a_known_value_is_hydra_s_and_most_are_known(tmp_path):
    counts = Counter()
    for seed in range(LAYOUTS):
        layout, folder = Layout(seed), tmp_path / str(seed)
        for name, text in layout.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        version = Version.LEGACY if layout.version == "1.1" else Version.CURRENT
        ours = defaults_lists.composed(ConfigurationFiles(folder), folder, layout.name, (version,))
        theirs = hydras(folder, layout)
        try:
            assert theirs or ours is NOTHING_KNOWN, "Hydra refuses it"
            for each in theirs:
                compare(ours, each, (), counts)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}, in {folder}: {error}") from error
        counts["accepted"] += bool(theirs)
        counts["known layouts"] += ours is not NOTHING_KNOWN
    print(dict(counts))
    assert counts["accepted"] > 0.5 * LAYOUTS
    assert counts["known layouts"] > 0.95 * counts["accepted"]
    assert counts["known values"] > 0.8 * counts["values"]
