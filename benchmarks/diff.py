"""Show the findings that two versions of torchlint disagree on. Exits 1 if there are any.

FOLDER holds one folder for each repository.
"""

import argparse
import sys
from pathlib import Path

from linting import THIS_VERSION, lint, repositories_in


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    parser.add_argument("--old", required=True, help="the command that runs the old version")
    parser.add_argument("--new", default=THIS_VERSION, help="the same for the new one (default: the installed one)")
    arguments = parser.parse_args()
    added = removed = 0
    for repository in repositories_in(arguments.folders):
        old, new = (set(lint(repository, command=command)) for command in (arguments.old, arguments.new))
        for finding in sorted(old ^ new):
            print(f"{'+' if finding in new else '-'} {repository.name}/{finding}")
        added, removed = added + len(new - old), removed + len(old - new)
    print(f"{added} added, {removed} removed")
    return int(added + removed > 0)


if __name__ == "__main__":
    sys.exit(main())
