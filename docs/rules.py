"""Write docs/rules.md and docs/rules/ from the rules' own pages: `python docs/rules.py`."""

from __future__ import annotations

from pathlib import Path

from torchlint.engine.registry import installed_rules
from torchlint.rule import Rule

DOCS = Path(__file__).parent
_NOTICE = "<!-- Generated from the rules' modules by `python docs/rules.py`. -->"
_INTRODUCTION = """\
# Rules

An **error** crashes or gives wrong values. A **warning** is a wrong figure or much slower code. A **note** is a small
gain, or a case where the GPU is likely but not shown. An opt-in rule runs only when it is
[selected](configuration.md#settings). `torchlint --explain TL101` prints a rule's page.

| Code | Name | Severity | Summary |
|---|---|---|---|
"""


def pages() -> dict[str, str]:
    """By path under docs/."""
    rules = [rule for rule in installed_rules() if rule.code.startswith("TL")]
    rows = "".join(f"| {r.code} | [{r.name}](rules/{r.name}.md) | {_severity(r)} | {r.summary} |\n" for r in rules)
    own = {f"rules/{r.name}.md": f"{_NOTICE}\n# {r.code} {r.name} ({_severity(r)})\n\n{r.page}\n" for r in rules}
    return {"rules.md": f"{_NOTICE}\n{_INTRODUCTION}{rows}", **own}


def _severity(rule: Rule) -> str:
    return f"{rule.severity!s}{', opt-in' * rule.is_opt_in}"


if __name__ == "__main__":
    (DOCS / "rules").mkdir(exist_ok=True)
    for old in DOCS.glob("rules/*.md"):
        old.unlink()
    for name, text in pages().items():
        (DOCS / name).write_bytes(text.encode())
