"""Measure torchlint's speed against its peers, as ratios within one run. Needs Linux or macOS.

    python benchmarks/speed.py --libraries timm torchvision --corpus FOLDER_OF_REPOSITORIES

It prints a Markdown table, and exits 1 if a target is missed. Times are CPU seconds, except for `--jobs`.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import random
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from speed_tools import ROOT, Tools

Work = dict[Path, list[Path]]
"""The files to check, by the folder that the tool is run in."""
_PLAIN_FILE = "import torch\n\n\ndef double(rows):\n    return torch.cat([rows, rows])\n"
_LARGE_REPOSITORY_LINES = 200_000
_DRAWS_OF_CHANGED_FILES = 10
"""One file can cost five times as much as another, so one draw says little."""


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

    def against_peers(self, title: str, work: Work, times_torchfix: float, share_of_flake8: float) -> Iterator[Row]:
        own, flake8, pyflakes, ruff = (self.cpu(name, work) for name in ("torchlint", "flake8", "pyflakes", "ruff"))
        figures = f"torchlint {own:.2f} s, flake8 {flake8:.2f} s, pyflakes {pyflakes:.2f} s, ruff {ruff:.2f} s"
        share = own / flake8
        yield Row(
            f"{title}: {size_of(work)}",
            figures,
            f"{share:.2f} of flake8",
            f"<= {share_of_flake8}",
            share <= share_of_flake8,
        )
        lines = self.options.sample_lines
        sample = sample_of(work, lines, self.options.seed) if lines else work
        sampled, torchfix = self.cpu("torchlint", sample), self.cpu("torchfix", sample)
        figures, ratio = f"torchlint {sampled:.2f} s, TorchFix {torchfix:.2f} s", torchfix / sampled
        yield Row(
            f"{'A sample of them' if lines else 'The same'}: {size_of(sample)}",
            figures,
            f"{ratio:.1f}x TorchFix",
            f">= {times_torchfix}",
            ratio >= times_torchfix,
        )

    def on_libraries(self) -> Iterator[Row]:
        return self.against_peers(" + ".join(each.name for each in self.options.libraries), self.libraries, 30, 0.5)

    def on_repositories(self) -> Iterator[Row]:
        return self.against_peers(f"{len(self.repositories)} repositories", self.repositories, 15, 1)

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
            "One file with no trigger", figures, f"{own / flake8:.2f} of flake8", "<= 1", own <= flake8 and is_light
        )

    def on_changed_files(self) -> Iterator[Row]:
        folder = self.options.large or max(self.corpus, key=lambda each: lines_in(self.corpus[each]))
        files = files_in(folder)
        report = self.tools.run("torchlint", files, folder, "--output-format", "json", "--jobs", "2").output
        flagged = sorted({folder / each["filename"] for each in json.loads(report) if each["code"] != "TL001"})
        if not flagged:
            sys.exit(f"no file in {folder} has a finding; name another repository with --large")
        count, seeds = min(5, len(flagged)), range(self.options.seed, self.options.seed + _DRAWS_OF_CHANGED_FILES)
        draws = ({folder: sorted(random.Random(seed).sample(flagged, count))} for seed in seeds)
        times = [self.medians(3, ("torchlint", work), ("torchfix", work)) for work in draws]
        own, torchfix = (statistics.median(each) for each in zip(*times, strict=True))
        ratios = sorted(ours / theirs for ours, theirs in times)
        is_as_specified = count == 5 and lines_in(files) > _LARGE_REPOSITORY_LINES
        yield Row(
            f"{count} files with findings, in {folder.name} ({lines_in(files):,} lines), drawn {len(seeds)} times",
            f"medians: torchlint {own:.2f} s, TorchFix {torchfix:.2f} s",
            f"{', '.join(f'{each:.2f}' for each in ratios)} of TorchFix",
            "each <= 1" if is_as_specified else "none: it takes five files and 200,000 lines",
            ratios[-1] <= 1 if is_as_specified else None,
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
    "libraries": (Benchmark.on_libraries, "libraries"),
    "repositories": (Benchmark.on_repositories, "corpus"),
    "startup": (Benchmark.on_a_plain_file, None),
    "changed": (Benchmark.on_changed_files, "corpus"),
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
    parser.add_argument("--large", type=existing_folder, help="for `changed`; default: the corpus's largest repository")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="default: all")
    parser.add_argument(
        "--sample-lines",
        type=int,
        help="compare with TorchFix on this many lines; by default on all, which takes it 20 minutes",
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--environments", type=Path, default=ROOT / "build" / "speed", help="where the tools are installed"
    )
    options = parser.parse_args()
    for name in options.rows:
        if (needed := ROWS[name][1]) and not getattr(options, needed):
            parser.error(f"the `{name}` row needs --{needed}")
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
