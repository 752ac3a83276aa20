"""Put mistakes into correct public code, and count how many torchlint reports. Exits 1 if a kind falls below --recall.

FOLDER holds one folder for each repository. No file is changed: the mutant goes in on standard input.
Some mutants are harmless, such as one whose wait was redundant, so read the misses before you chase them.
"""

import argparse
import json
import random
import shlex
import subprocess
import sys
import warnings
from collections import Counter
from pathlib import Path

from linting import THIS_VERSION, repositories_in
from mutations import KINDS, Mutant, Repository


def report_on(root: Path, path: Path, text: str, code: str, command: str) -> dict:
    options = ["--isolated", "--select", code, "--show-checked", "--output-format", "json"]
    arguments = [*shlex.split(command), *options, "--stdin-filename", str(path.relative_to(root)), "-"]
    done = subprocess.run(arguments, cwd=root, input=text, capture_output=True, encoding="utf-8")
    if done.returncode not in (0, 1):
        sys.exit(f"`{command}` exited {done.returncode} on a mutant of {path}: {done.stderr.strip()}")
    return json.loads(done.stdout)


def why_missed(root: Path, mutant: Mutant, code: str, command: str) -> str | None:
    def rows_in(report: dict) -> set[int]:
        return {each["location"]["row"] for each in report["findings"] if each["code"] == code}

    report = report_on(root, mutant.script.path, mutant.text, code, command)
    rows = rows_in(report)
    if mutant.row in rows:
        return None
    if rows and rows - rows_in(report_on(root, mutant.script.path, mutant.script.text, code, command)):
        return None
    verdicts = (each for each in report["checked"] if each["location"]["row"] == mutant.row)
    return next((f"{each['status']}, {each['reason']}" for each in verdicts), "no word of it")


def main() -> int:
    warnings.simplefilter("ignore")  # `ast` warns about the repositories' escape sequences
    kinds = "\n".join(f"  {name:10} {kind.make.__doc__} ({kind.code})" for name, kind in KINDS.items())
    parser = argparse.ArgumentParser(description=__doc__, epilog=kinds, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    parser.add_argument("--kind", action="append", choices=KINDS, help="may be repeated (default: all)")
    parser.add_argument("--only", default="*", metavar="GLOB", help="the repositories to use")
    parser.add_argument("--each", type=int, default=5, help="the most mutants of a kind from one repository")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--recall", type=float, default=0.75)
    parser.add_argument("--command", default=THIS_VERSION, help="what runs torchlint (default: the installed one)")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to write the mutants that are missed")
    arguments = parser.parse_args()
    tried, found = Counter[str](), Counter[str]()
    for repository in (Repository(each) for each in repositories_in(arguments.folders) if each.match(arguments.only)):
        for name in arguments.kind or KINDS:
            mutants = [each for script in repository.scripts for each in KINDS[name].make(repository, script)]
            random.Random(arguments.seed).shuffle(mutants)
            for mutant in mutants[: arguments.each]:
                why = why_missed(repository.root, mutant, KINDS[name].code, arguments.command)
                tried[name] += 1
                found[name] += why is None
                if why is None:
                    continue
                site = f"{mutant.script.path.relative_to(repository.root.parent)}:{mutant.row}"
                print(f"{name} {site}: {why}", flush=True)
                if arguments.keep:
                    kept = arguments.keep / name / site
                    kept.parent.mkdir(parents=True, exist_ok=True)
                    kept.write_text(mutant.text, "utf-8")
    print("mutants found:", ", ".join(f"{name} {found[name]} of {count}" for name, count in sorted(tried.items())))
    return int(not tried or any(found[name] < arguments.recall * count for name, count in tried.items()))


if __name__ == "__main__":
    sys.exit(main())
