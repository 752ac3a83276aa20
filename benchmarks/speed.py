"""Measure torchlint's speed against its peers, as ratios within one run. Needs Linux or macOS.

It prints a Markdown table, and exits 1 if a target is missed. Times are CPU seconds, except for `--jobs`.
`docs/speed.md` has the command.
"""

from __future__ import annotations

import argparse
import os
import platform
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from speed_tools import RELEASE, ROOT, Tools

Work = dict[Path, list[Path]]
"""The files to check, by the folder that the tool is run in."""
_PLAIN_FILE = "import torch\n\n\ndef double(rows):\n    return torch.cat([rows, rows])\n"
_COMMITS = 20


class Row(NamedTuple):
    work: str
    figures: str
    result: str
    target: str = ""
    is_met: bool | None = None

    def __str__(self) -> str:
        verdict = {True: "met", False: "MISSED", None: ""}[self.is_met]
        return f"| {self.work} | {self.figures} | {self.result} | {self.target} | {verdict} |"


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*.py") if path.is_file() and ".git" not in path.parts)


def lines_in(files: Sequence[Path]) -> int:
    return sum(path.read_bytes().count(b"\n") for path in files)


def size_of(work: Work) -> str:
    files = [path for each in work.values() for path in each]
    return f"{len(files):,} file{'s' * (len(files) != 1)}, {lines_in(files):,} lines"


def sample_of(work: Work, lines: int, seed: int) -> Work:
    """Whole files, drawn evenly, until they hold this many lines."""
    every = [(folder, path) for folder, files in work.items() for path in files]
    random.Random(seed).shuffle(every)
    sample: Work = {}
    for folder, path in every:
        if lines > 0:
            sample.setdefault(folder, []).append(path)
            lines -= lines_in([path])
    return {folder: sorted(files) for folder, files in sample.items()}


@dataclass
class Benchmark:
    options: argparse.Namespace
    tools: Tools
    scratch: Path

    @cached_property
    def corpus(self) -> Work:
        folders = sorted(each for each in self.options.corpus.iterdir() if each.is_dir())
        return {folder: files for folder in folders if (files := files_in(folder))}

    @cached_property
    def repositories(self) -> Work:
        drawn = random.Random(self.options.seed).sample(list(self.corpus), min(10, len(self.corpus)))
        folders = self.options.repositories or sorted(drawn)
        print(f"repositories: {', '.join(folder.name for folder in folders)}", file=sys.stderr)
        return {folder: files_in(folder) for folder in folders}

    @cached_property
    def libraries(self) -> Work:
        """Copied side by side, so that one run checks them all and sees nothing else."""
        folder = self.scratch / "libraries"
        for each in self.options.libraries:
            shutil.copytree(each, folder / each.name, ignore=shutil.ignore_patterns("__pycache__", "*.so"))
        return {folder: files_in(folder)}

    def cpu(self, name: str, work: Work) -> float:
        return sum(self.tools.run(name, files, folder).cpu for folder, files in work.items())

    def medians(self, repeats: int, *runs: tuple[str, Work]) -> list[float]:
        """The runs take turns, so that a busy spell falls on all of them."""
        rounds = [[self.cpu(*each) for each in runs] for _ in range(repeats)]
        return [statistics.median(each) for each in zip(*rounds, strict=True)]

    def against_pyflakes(self, title: str, work: Work, most: float) -> Row:
        own, pyflakes, ruff = (self.cpu(name, work) for name in ("torchlint", "pyflakes", "ruff"))
        figures = f"torchlint {own:.1f} s, pyflakes {pyflakes:.1f} s, ruff {ruff:.2f} s"
        return Row(f"{title}: {size_of(work)}", figures, f"{own / pyflakes:.1f}x", f"<= {most}", own <= most * pyflakes)

    def on_current_repositories(self) -> Iterator[Row]:
        return (self.against_pyflakes(each.name, {each: files_in(each)}, 2) for each in self.options.current)

    def on_libraries(self) -> Iterator[Row]:
        yield self.against_pyflakes(" + ".join(each.name for each in self.options.libraries), self.libraries, 1)

    def on_repositories(self) -> Iterator[Row]:
        yield self.against_pyflakes(f"{len(self.repositories)} training repositories", self.repositories, 1.5)

    def against_torchfix(self) -> Iterator[Row]:
        sample = sample_of(self.libraries, self.options.sample_lines, self.options.seed)
        own, torchfix = self.cpu("torchlint", sample), self.cpu("torchfix", sample)
        figures = f"torchlint {own:.1f} s, TorchFix {torchfix:.1f} s"
        yield Row(f"A sample of the libraries: {size_of(sample)}", figures, f"{own / torchfix:.2f}x")

    def on_one_file(self) -> Iterator[Row]:
        folder = self.options.current[0]
        work = {folder: [folder / self.options.file]}
        own, released = self.medians(3, ("torchlint", work), ("released", work))
        figures = f"torchlint {own:.2f} s, {RELEASE} {released:.2f} s"
        yield Row(f"{self.options.file.name} alone", figures, f"{own / released:.2f}x", "<= 0.2", own <= released / 5)

    def on_a_plain_file(self) -> Iterator[Row]:
        folder = self.scratch / "plain"
        folder.mkdir()
        (folder / "plain.py").write_text(_PLAIN_FILE)
        work = {folder: [folder / "plain.py"]}
        own, flake8 = self.medians(21, ("torchlint", work), ("flake8", work))
        log = self.tools.run("torchlint", work[folder], folder, env={"PYTHONPROFILEIMPORTTIME": "1"}).errors
        imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
        is_light = "torchlint.cli" in imported and "libcst" not in imported
        figures = f"torchlint {own:.3f} s, flake8 {flake8:.3f} s; libcst {'not ' * is_light}imported"
        yield Row(
            "One file with no trigger", figures, f"{own / flake8:.2f}x", "<= 1.2", own <= 1.2 * flake8 and is_light
        )

    def on_commits(self) -> Iterator[Row]:
        """Each commit's files, as they are in the checkout."""
        folder = self.options.current[0]
        command = ["git", "-C", self.options.history, "log", "-200", "--name-only", "--format=%x00", "--", "*.py"]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        changed = (
            [folder / name for name in each.split("\n") if (folder / name).is_file()] for each in log.split("\0")
        )
        commits = [{folder: files} for files in changed if files][:_COMMITS]
        times = [self.medians(1, ("torchlint", work), ("flake8", work)) for work in commits]
        own, flake8 = (statistics.median(each) for each in zip(*times, strict=True))
        ratio = statistics.median(ours / theirs for ours, theirs in times)
        figures = f"medians: torchlint {own:.2f} s, flake8 {flake8:.2f} s"
        yield Row(f"The files of each of {len(commits)} commits", figures, f"{ratio:.1f}x", "<= 2", ratio <= 2)

    def in_two_processes(self) -> Iterator[Row]:
        work = self.repositories
        rounds = [
            [self.tools.run("torchlint", list(work), self.options.corpus, "--jobs", jobs) for jobs in "12"]
            for _ in range(3)
        ]
        one, two = (statistics.median(run.wall for run in runs) for runs in zip(*rounds, strict=True))
        ratio, is_same = one / two, len({run.output for runs in rounds for run in runs}) == 1
        figures = f"{one:.1f} s and {two:.1f} s of wall time; output {'identical' if is_same else 'DIFFERS'}"
        title = f"Two processes against one: {size_of(work)}"
        yield Row(title, figures, f"{ratio:.2f}x", ">= 1.6", ratio >= 1.6 and is_same)

    def for_memory(self) -> Iterator[Row]:
        run = self.tools.run("torchlint", [Path()], self.options.corpus, "--jobs", "2")
        title = f"The largest process on the whole corpus: {size_of(self.corpus)}"
        figures = f"{run.cpu:.0f} s in two processes, {run.wall:.0f} s of wall time"
        yield Row(title, figures, f"{run.megabytes:.0f} MB", "< 500", run.megabytes < 500)

    def at_ten_times_the_size(self) -> Iterator[Row]:
        """On the fixtures, where nearly every line is analysed, so that start-up doesn't hide the growth."""
        fixtures = ROOT / "fixtures"
        program = "\n".join(path.read_text("utf-8") for path in sorted(fixtures.glob("*/*_[bo][ak]*.py")))
        trees, files = [], []
        for count in (1, 10):
            tree, alone = self.scratch / f"tree{count}", self.scratch / f"file{count}"
            for number in range(count):
                shutil.copytree(fixtures, tree / f"copy{number}")
            alone.mkdir()
            (alone / "long.py").write_text(program * count, "utf-8")
            trees.append({tree: files_in(tree)})
            files.append({alone: files_in(alone)})
        for title, (small, large) in (("Ten times the files", trees), ("One file ten times as long", files)):
            before, after = *self.medians(3, ("torchlint", small)), self.cpu("torchlint", large)
            ratio = after / before
            yield Row(
                f"{title}: {size_of(large)}",
                f"{before:.2f} s, then {after:.2f} s",
                f"{ratio:.1f}x",
                "<= 12",
                ratio <= 12,
            )


ROWS: dict[str, tuple[Callable[[Benchmark], Iterator[Row]], str | None]] = {
    "current": (Benchmark.on_current_repositories, "current"),
    "libraries": (Benchmark.on_libraries, "libraries"),
    "repositories": (Benchmark.on_repositories, "corpus"),
    "torchfix": (Benchmark.against_torchfix, "libraries"),
    "file": (Benchmark.on_one_file, "file"),
    "commits": (Benchmark.on_commits, "history"),
    "startup": (Benchmark.on_a_plain_file, None),
    "jobs": (Benchmark.in_two_processes, "corpus"),
    "memory": (Benchmark.for_memory, "corpus"),
    "scaling": (Benchmark.at_ten_times_the_size, None),
}
"""Each with the option that it needs."""


def existing_folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"`{text}` isn't a folder")
    return Path(text).resolve()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--libraries", nargs="+", type=existing_folder, help="the folders of timm and torchvision")
    parser.add_argument("--corpus", type=existing_folder, help="a folder of repositories")
    parser.add_argument("--repositories", nargs="+", type=existing_folder, help="default: ten drawn from the corpus")
    parser.add_argument("--current", nargs="+", type=existing_folder, help="repositories to time one by one")
    parser.add_argument("--file", type=Path, help="a file in the first of those, to time alone")
    parser.add_argument("--history", type=existing_folder, help="a clone of the first of those")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="default: all")
    parser.add_argument("--sample-lines", type=int, default=10_000, help="how many lines TorchFix is compared on")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--environments", type=Path, default=ROOT / "build" / "speed", help="where the tools are installed"
    )
    options = parser.parse_args()
    for name in options.rows:
        if (needed := ROWS[name][1]) and not getattr(options, needed):
            parser.error(f"the `{name}` row needs --{needed}")
    if (options.file or options.history) and not options.current:
        parser.error("--file and --history need --current")
    return options


def main() -> int:
    options = parse_options()
    tools, rows = Tools(options.environments), []
    print("| Work | Figures | Result | Target | |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(options, tools, Path(scratch))
        for name in options.rows:
            for row in ROWS[name][0](benchmark):
                print(row, flush=True)
                rows.append(row)
    versions = ", ".join(f"{name} {version}" for name, version in tools.versions.items())
    machine = f"{platform.machine()}, {os.cpu_count()} cores"
    print(f"\n{versions}; Python {platform.python_version()}; {machine}; seed {options.seed}")
    return int(any(row.is_met is False for row in rows))


if __name__ == "__main__":
    sys.exit(main())
