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
_MODEL_FILE = "models/llama/modeling_llama.py"
_COMMITS = 20
_FEW_FILES = 3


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


def commits_in(clone: Path, checkout: Path) -> list[tuple[Path, ...]]:
    """The Python files of each that are still there, the latest commit first."""
    command = ["git", "-C", clone, "log", "-200", "--name-only", "--format=%x00", "--", "*.py"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    changed = ([checkout / name for name in each.split("\n")] for each in log.split("\0"))
    return [files for each in changed if (files := tuple(filter(Path.is_file, each)))]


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
        folder = self.alone(*self.options.libraries)
        return {folder: files_in(folder)}

    @property
    def cache(self) -> Path:
        return self.scratch / "cache"

    def alone(self, *packages: Path) -> Path:
        """A folder with copies of them side by side, so that one run checks them all and sees nothing else."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        for each in packages:
            shutil.copytree(each, folder / each.name, ignore=shutil.ignore_patterns("__pycache__", "*.so"))
        return folder

    def cpu(self, name: str, work: Work, cache: Path | None = None) -> float:
        return sum(self.tools.run(name, files, folder, cache=cache).cpu for folder, files in work.items())

    def medians(self, repeats: int, *runs: tuple[str, Work], cache: Path | None = None) -> list[float]:
        """The runs take turns, so that a busy spell falls on all of them."""
        rounds = [[self.cpu(*each, cache) for each in runs] for _ in range(repeats)]
        return [statistics.median(each) for each in zip(*rounds, strict=True)]

    def after_an_edit(self, folder: Path, files: Sequence[Path], peer: str) -> list[float]:
        """The medians of torchlint and a peer. Each round changes the files, so that the cache never holds them."""
        rounds = []
        for _ in range(3):
            for path in files:
                path.write_bytes(path.read_bytes().rstrip(b"\n") + b"\n# edited\n")
            rounds.append([self.tools.run(name, files, folder, cache=self.cache).cpu for name in ("torchlint", peer)])
        return [statistics.median(each) for each in zip(*rounds, strict=True)]

    def against_pyflakes(self, title: str, work: Work, most: float, repeats: int = 1) -> Row:
        own, pyflakes, ruff = self.medians(repeats, *((name, work) for name in ("torchlint", "pyflakes", "ruff")))
        figures = f"torchlint {own:.1f} s, pyflakes {pyflakes:.1f} s, ruff {ruff:.2f} s"
        return Row(f"{title}: {size_of(work)}", figures, f"{own / pyflakes:.1f}x", f"<= {most}", own <= most * pyflakes)

    def on_current_repositories(self) -> Iterator[Row]:
        return (self.against_pyflakes(each.name, {each: files_in(each)}, 3.5, 3) for each in self.options.current)

    def on_libraries(self) -> Iterator[Row]:
        yield self.against_pyflakes(" + ".join(each.name for each in self.options.libraries), self.libraries, 1)

    def on_repositories(self) -> Iterator[Row]:
        yield self.against_pyflakes(f"{len(self.repositories)} training repositories", self.repositories, 1.5)

    def against_torchfix(self) -> Iterator[Row]:
        sample = sample_of(self.libraries, self.options.sample_lines, self.options.seed)
        own, torchfix = self.cpu("torchlint", sample), self.cpu("torchfix", sample)
        figures = f"torchlint {own:.1f} s, TorchFix {torchfix:.1f} s"
        yield Row(f"A sample of the libraries: {size_of(sample)}", figures, f"{own / torchfix:.2f}x")

    def on_torch(self) -> Iterator[Row]:
        folder = self.alone(self.options.torch)
        yield self.against_pyflakes("torch", {folder: files_in(folder)}, 6)

    def on_a_model_file(self) -> Iterator[Row]:
        folder = self.alone(self.options.transformers)
        path = folder / self.options.transformers.name / _MODEL_FILE
        self.tools.run("torchlint", [Path()], folder, cache=self.cache)
        warm, released = self.after_an_edit(folder, [path], "released")
        (cold,) = self.medians(3, ("torchlint", {folder: [path]}))
        figures = f"torchlint {warm:.2f} s, or {cold:.2f} s with no cache; {RELEASE} {released:.2f} s"
        yield Row(f"{path.name} alone", figures, f"{warm / released:.2f}x", "<= 0.3", warm <= 0.3 * released)

    def on_a_plain_file(self) -> Iterator[Row]:
        folder = self.scratch / "plain"
        folder.mkdir()
        (folder / "plain.py").write_text(_PLAIN_FILE)
        work = {folder: [folder / "plain.py"]}
        own, flake8 = self.medians(21, ("torchlint", work), ("flake8", work), cache=self.cache)
        log = self.tools.run("torchlint", work[folder], folder, env={"PYTHONPROFILEIMPORTTIME": "1"}).errors
        imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
        is_light = "torchlint.cli" in imported and "libcst" not in imported
        figures = f"torchlint {own:.3f} s, flake8 {flake8:.3f} s; libcst {'not ' * is_light}imported"
        yield Row(
            "One file with no trigger", figures, f"{own / flake8:.2f}x", "<= 1.2", own <= 1.2 * flake8 and is_light
        )

    def on_commits(self) -> Iterator[Row]:
        """Each commit's files, as they are in a checkout that was checked before."""
        for checkout, clone in zip(self.options.current, self.options.history, strict=True):
            folder = shutil.copytree(checkout, self.scratch / checkout.name, symlinks=True)
            self.tools.run("torchlint", [Path()], folder, cache=self.cache)
            commits = commits_in(clone, folder)
            small = [files for files in commits if len(files) <= _FEW_FILES]
            kinds = {"": commits[:_COMMITS], f" of up to {_FEW_FILES} files": small[:_COMMITS]}
            times = {files: self.after_an_edit(folder, files, "flake8") for files in set().union(*kinds.values())}
            for kind, chosen in kinds.items():
                own, flake8 = (statistics.median(each) for each in zip(*map(times.get, chosen), strict=True))
                ratios = [ours / theirs for ours, theirs in map(times.get, chosen)]
                median, worst = statistics.median(ratios), max(ratios)
                yield Row(
                    f"{checkout.name}: the latest {len(chosen)} commits{kind}",
                    f"medians: torchlint {own:.2f} s, flake8 {flake8:.2f} s",
                    f"{median:.1f}x; at worst {worst:.1f}x",
                    "<= 3; <= 8",
                    median <= 3 and worst <= 8,
                )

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
    "torch": (Benchmark.on_torch, "torch"),
    "model": (Benchmark.on_a_model_file, "transformers"),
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
    parser.add_argument("--history", nargs="+", type=existing_folder, help="a clone of each of those")
    parser.add_argument("--torch", type=existing_folder, help="the package's folder")
    parser.add_argument("--transformers", type=existing_folder, help="the package's folder")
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
    if options.history and len(options.history) != len(options.current or ()):
        parser.error("--history needs a clone for each folder of --current")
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
