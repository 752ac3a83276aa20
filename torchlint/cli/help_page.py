"""`--help` in groups, and completion for shells."""

from __future__ import annotations

from collections.abc import Sequence

import click

from torchlint.engine import registry

_GROUPS = {
    "Rules": "select extend_select ignore explain list_rules",
    "Files and settings": "exclude extend_exclude force_exclude stdin_filename config isolated no_cache cache_dir",
    "Fixing and accepting": "fix unsafe_fixes diff add_ignore baseline write_baseline",
    "Measuring": "verify verify_timeout python device save_snippets",
    "What the measured code may do": "verify_allow_write verify_allow_network verify_unprotected",
    "Report": "output_format output_file show_checked statistics quiet fail_on exit_zero",
}
_EXAMPLES = [
    ("torchlint src/", "Read the code, and run none of it."),
    ("torchlint --fix src/", "Apply the safe fixes."),
    ("torchlint --verify . -- python train.py", "Watch the real job, try the corrections, and measure the gain."),
]


def write_options(
    parameters: Sequence[click.Parameter], context: click.Context, formatter: click.HelpFormatter
) -> None:
    records = {each.name: record for each in parameters if (record := each.get_help_record(context))}
    groups = {title: [records.pop(name) for name in names.split()] for title, names in _GROUPS.items()}
    with formatter.section("Examples"):
        formatter.write_dl(_EXAMPLES, col_max=42)
    for title, rows in {**groups, "Other": list(records.values())}.items():
        with formatter.section(title):
            formatter.write_dl(rows)


def complete_rules(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    earlier, comma, last = typed.rpartition(",")
    names = (each for rule in registry.installed_rules() for each in (rule.code, rule.name))
    return [earlier + comma + each for each in names if each.startswith(last)]


def completion_script(command: click.Command, shell: str) -> str:
    from click.shell_completion import get_completion_class

    kind = get_completion_class(shell)
    assert kind is not None
    return kind(command, {}, "torchlint", "_TORCHLINT_COMPLETE").source()
