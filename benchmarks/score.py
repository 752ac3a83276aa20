"""Score torchlint against the labelled sites. Exits 1 if a rule falls short.

CHECKOUTS holds each repository at its labelled commit, in a folder named OWNER+NAME.
"""

import argparse
import sys
from collections import Counter, defaultdict
from pathlib import Path

from linting import LABELS, labelled_sites, lint

FIXES = LABELS.with_name("fixes.tsv")
PRECISION, RECALL, BUGS_FOUND = 0.95, 0.85, 0.8
OUTCOMES = {("bug", True): "found", ("bug", False): "missed", ("ok", True): "false", ("ok", False): "spared"}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("--labels", type=Path, default=LABELS)
    parser.add_argument("--bugs", action="store_true", help="count the repositories of fixes.tsv whose bug is found")
    arguments = parser.parse_args()
    with_bug: dict[str, bool] = {}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for name, sites in labelled_sites(FIXES if arguments.bugs else arguments.labels).items():
        if not (arguments.checkouts / name).is_dir():
            sys.exit(f"{arguments.checkouts / name} should hold {sites[0]['repo']} at commit {sites[0]['commit']}")
        findings = lint(arguments.checkouts / name, sorted({site["path"] for site in sites}))
        for site in sites:
            outcome = OUTCOMES.get((site["label"], any(each.covers(site) for each in findings)), "unsure")
            counts[site["rule"]][outcome] += 1
            if site["label"] == "bug":
                with_bug[name] = with_bug.get(name, False) or outcome == "found"
            if outcome in ("missed", "false"):
                print(f"{outcome} {site['rule']} {name}/{site['path']}:{site['line']} ({site['why']})")
    if arguments.bugs:
        print(f"{sum(with_bug.values())} of {len(with_bug)} bugs found")
        return int(sum(with_bug.values()) < BUGS_FOUND * len(with_bug))
    falls_short = False
    for rule, count in sorted(counts.items()):
        precision = count["found"] / max(1, count["found"] + count["false"])
        recall = count["found"] / max(1, count["found"] + count["missed"])
        falls_short |= precision < PRECISION or recall < RECALL
        tally = ", ".join(f"{count[outcome]} {outcome}" for outcome in OUTCOMES.values())
        print(f"{rule}: precision {precision:.2f}, recall {recall:.2f} ({tally})")
    return int(falls_short)


if __name__ == "__main__":
    sys.exit(main())
