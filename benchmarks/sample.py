"""Draw a seeded random sample of each rule's unlabelled findings, to be read and judged.

FOLDER holds one folder for each repository.
"""

import argparse
import random
from collections import defaultdict
from pathlib import Path

from linting import labelled_sites, lint, repositories_in


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--size", type=int, default=40)
    arguments = parser.parse_args()
    labelled, by_rule = labelled_sites(), defaultdict(list)
    for repository in repositories_in(arguments.folders):
        for finding in lint(repository, ("--select", "ALL", ".")):
            if not finding.code.startswith("TL00") and not any(map(finding.covers, labelled.get(repository.name, ()))):
                by_rule[finding.code].append(f"{repository.name}/{finding}")
    for code, findings in sorted(by_rule.items()):
        drawn = random.Random(arguments.seed).sample(sorted(findings), min(arguments.size, len(findings)))
        print(f"# {code}: {len(drawn)} of {len(findings)}", *sorted(drawn), sep="\n")


if __name__ == "__main__":
    main()
