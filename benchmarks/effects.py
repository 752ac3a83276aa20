"""Measure each rule's effect, by running `torchlint --verify` on the example on its page. Needs a GPU."""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from torchlint.engine.registry import matching


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", nargs="*", default=["ALL"], metavar="RULE", help="a code, a prefix or a name")
    status = 0
    for rule in (each for selector in parser.parse_args().rules for each in matching(selector)):
        if example := re.search(r"## Example\s+```python\n(.*?)```.*benchmarks/effects\.py", rule.page, re.DOTALL):
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "example.py").write_text(example[1], "utf-8")
                command = [sys.executable, "-m", "torchlint", "--isolated", "--select", rule.code, "--verify"]
                report = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8").stdout
            verdict = re.search(r"\n(  [a-z-]+(?: on|:) .*\n(?:    .*\n)*)", report)
            print(f"{rule.code} {rule.name}\n{verdict[1] if verdict else report}", flush=True)
            status |= verdict is None or "not-verified" in verdict[1]
    return status


if __name__ == "__main__":
    sys.exit(main())
