"""Random folders of Hydra's configuration files. Most are ones that Hydra accepts."""

import itertools
import posixpath
import random

import yaml

GROUPS = ("data", "model", "data/reader", "trial")
OPTIONS = ("a", "b")
PACKAGES = ("_global_", "_here_", "_group_", "train", "data", "_global_.data", "train.inner", "_group_.x", "x._name_")
HEADERS = (
    *["# @package _global_\n"] * 6,
    *(f"# @package {each}\n" for each in ("train", "_group_", "_global_.data", "data.reader", "_group_._name_")),
    "\n#@package  train\n",
    "# A comment ends the header.\n# @package _global_\n",
)
REFERENCES = ("${n}", "${data.n}", "${.m}", "${..n}", "${train.inner.n}", "cuda:${.n}", "${ m }", "${oc.env:HOME}")


class Layout:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self._numbers = itertools.count()
        self._unused = self._random.sample(GROUPS, len(GROUPS))
        self._listed = []
        self.version = self._random.choice(["1.1", "1.3"])
        self.name = self._random.choice([*["top"] * 6, "top.yaml", "top.yaml", "sub/top"])
        self.files = {}
        self._add(self.name.removesuffix(".yaml"), self._random.randint(1, 4))

    def _chance(self, share):
        return self._random.random() < share

    def _add(self, path, items):
        name = f"{path}.yaml"
        if name in self.files:
            return
        is_primary, self.files[name] = not self.files, ""
        folder = path.rpartition("/")[0]
        defaults = [self._item(folder, is_primary) for _ in range(items)]
        if self._chance(0.5):
            defaults.insert(self._random.randint(0, len(defaults)), "_self_")
        while self._chance(0.4) and (override := self._override(folder, is_primary)):
            defaults.append(override)
        body = ({"defaults": defaults} if defaults else {}) | self._table(0)
        if not defaults and not is_primary and self._chance(0.02):
            body = [1, 2]
        header = self._random.choice(HEADERS) if self._chance(0.05 if is_primary else 0.45) else ""
        self.files[name] = header + (yaml.safe_dump(body, sort_keys=False) if body else "")

    def _item(self, folder, is_primary):
        package = f"@{self._random.choice(PACKAGES)}" if self._chance(0.3) else ""
        option = self._random.choice(OPTIONS)
        if not self._unused or self._chance(0.15):
            name = f"{self._random.choice(['', 'parts/', '../' if folder else ''])}part{next(self._numbers)}"
            self._add(posixpath.normpath(posixpath.join(folder, name)), self._chance(0.2))
            return name + ".yaml" * self._chance(0.2) + package
        group = self._unused.pop() if self._chance(0.95) else self._random.choice(GROUPS)
        for each in OPTIONS:
            self._add(f"{group}/{each}", self._chance(0.25))
        is_below = (not folder or group.startswith(f"{folder}/")) and self._chance(0.8)
        key = (group.removeprefix(f"{folder}/") if is_below else f"/{group}") + package
        earlier = [each for each, placed in self._listed if not placed]
        if is_primary or self._chance(0.2):  # further down, a group's name depends on the packages above it
            self._listed.append((group, package))
        if earlier and self._chance(0.3 if is_primary else 0.05):
            return {key: f"${{{self._random.choice(earlier)}}}"}
        return self._random.choice(
            [
                *[{key: option}] * 8,
                *[{key: self._random.sample(OPTIONS, self._random.randint(0, 2))}] * 3,
                *[{f"optional {key}": self._random.choice([option, "absent"])}] * 2,
                {key: None},
                {key: f"{option}.yaml"},
                {key: "???"},
                {key: option, "optional": True} if self.version == "1.1" else {key: None},
                {key: "absent" if self._chance(0.3) else option},
            ]
        )

    def _override(self, folder, is_primary):
        if self._chance(0.15):
            self.files["hydra/job_logging/own.yaml"] = f"# @package _global_\nm: {next(self._numbers)}\n"
            package = "" if is_primary and not folder else "@_global_.hydra.job_logging"
            return {f"override /hydra/job_logging{package}": self._random.choice(["own", "none"])}
        if not self._listed:
            return None
        group, package = self._random.choice(self._listed)
        if package and not is_primary and "_g" not in package and self._chance(0.9):
            package = f"@_global_.{package[1:]}".removesuffix("._here_")
        if not package and (folder or not is_primary) and self._chance(0.95):
            package = "@_group_"
        return {f"override /{group}{package}": self._random.choice([*OPTIONS, *OPTIONS, None, list(OPTIONS)])}

    def _table(self, depth):
        table = {key: self._scalar() for key in ("n", "m") if self._chance(0.7)}
        for key in ("data", "train", "inner", "reader"):
            if depth < 2 and self._chance(0.25):
                others = [None, "???", "${train}", "${data}", "${.inner}", 7]
                table[key] = self._table(depth + 1) if self._chance(0.8) else self._random.choice(others)
        return table

    def _scalar(self):
        if self._chance(0.75):
            return next(self._numbers)
        return self._random.choice([*REFERENCES, "???", "???", None, True, "text", 0.5, "1e-3", [1]])
