"""Running some torchlint over a repository, for the other scripts here."""

from __future__ import annotations

import csv
import json
import shlex
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

LABELS = Path(__file__).with_name("labels.tsv")
THIS_VERSION = shlex.join([sys.executable, "-m", "torchlint"])


class Finding(NamedTuple):
    path: str
    first: int
    last: int
    code: str
    severity: str
    message: str
    cell: int
    """0 outside notebooks."""

    def covers(self, site: dict[str, str]) -> bool:
        is_same = (self.path, self.code) == (site["path"], site["rule"])
        return is_same and self.first <= int(site["line"]) <= self.last

    def __str__(self) -> str:
        cell = f"cell {self.cell}:" if self.cell else ""
        return f"{self.path}:{cell}{self.first}: {self.severity} {self.code} {self.message}"


def lint(repository: Path, paths: Sequence[str] = (".",), command: str = THIS_VERSION) -> list[Finding]:
    arguments = [*shlex.split(command), "--isolated", "--output-format", "json", *paths]
    done = subprocess.run(arguments, cwd=repository, capture_output=True, text=True)
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(f"`{command}` exited {done.returncode} in {repository}: {done.stderr.strip()}")
    return [
        Finding(
            each["filename"],
            each["location"]["row"],
            each["end_location"]["row"],
            each["code"],
            each["severity"],
            each["message"],
            each["cell"] or 0,
        )
        for each in json.loads(done.stdout)
    ]


def labelled_sites(labels: Path = LABELS) -> dict[str, list[dict[str, str]]]:
    """By the name of the repository's folder, which is OWNER+NAME."""
    sites = defaultdict(list)
    with labels.open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            sites[row["repo"].replace("/", "+")].append(row)
    return sites


def repositories_in(folders: Sequence[Path]) -> list[Path]:
    return [each for folder in folders for each in sorted(folder.iterdir()) if each.is_dir()]
