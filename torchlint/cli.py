"""The command line."""

from __future__ import annotations

import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import click

from torchlint import __version__, registry
from torchlint.config import Configuration
from torchlint.engine import Engine, Outcome, collect
from torchlint.errors import UsageError
from torchlint.report import concise, full, json_format
from torchlint.report.text import Line, counted, printable, write_lines
from torchlint.rule import Severity

EXIT_CLEAN, EXIT_FINDINGS, EXIT_ERROR, EXIT_INTERRUPTED = 0, 1, 2, 130


def _selectors(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> list[str] | None:
    return [each.strip() for text in given for each in text.split(",") if each.strip()] if given else None


@click.command(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path, readable=False))
@click.option(
    "--select",
    multiple=True,
    callback=_selectors,
    metavar="RULES",
    help="Run only these rules: codes, prefixes or names.",
)
@click.option("--extend-select", multiple=True, callback=_selectors, metavar="RULES", help="Run these rules too.")
@click.option("--ignore", multiple=True, callback=_selectors, metavar="RULES", help="Don't run these rules.")
@click.option(
    "--fail-on", type=click.Choice([str(each) for each in Severity]), help="The lowest severity that exits 1."
)
@click.option("--isolated", is_flag=True, help="Ignore all settings files.")
@click.option("--output-format", type=click.Choice(["full", "concise", "json"]), default="full", show_default=True)
@click.option("--explain", metavar="RULE", help="Show a rule's page.")
@click.option("--list-rules", is_flag=True, help="List the installed rules.")
@click.version_option(__version__, "--version", "-V", message="torchlint %(version)s")
def main(**options: Any) -> None:
    """Find PyTorch timing and data-loading mistakes in PATHS (default: the current folder)."""
    for stream in (sys.stdout, sys.stderr):
        getattr(stream, "reconfigure", lambda **_: None)(errors="backslashreplace")
    try:
        status = _run(options)
        sys.stdout.flush()
    except UsageError as error:
        click.echo(f"torchlint: {printable(str(error))}", err=True)
        status = EXIT_ERROR
    except KeyboardInterrupt:
        status = EXIT_INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python reports it again on exit
        status = EXIT_FINDINGS
    sys.exit(status)


def _run(options: dict[str, Any]) -> int:
    if options["explain"] or options["list_rules"]:
        _describe_rules(options["explain"])
        return EXIT_CLEAN
    keys = ("select", "extend_select", "ignore", "fail_on")
    flags = {key.replace("_", "-"): options[key] for key in keys if options[key] is not None}
    configuration = Configuration(flags, options["isolated"])
    configuration.for_folder(Path.cwd())
    outcome = Engine(configuration).run(collect(options["paths"] or [Path()]))
    _report(outcome, options["output_format"])
    for failure in outcome.failures:
        click.echo(f"torchlint: {printable(failure)}", err=True)
    if outcome.failures:
        return EXIT_ERROR
    standing = (each for each in outcome.diagnostics if not each.is_cleared)
    fails = any(each.severity >= configuration.for_folder(each.site.path.parent).fail_on for each in standing)
    return EXIT_FINDINGS if fails else EXIT_CLEAN


def _describe_rules(selector: str | None) -> None:
    for rule in registry.matching(selector) if selector else registry.installed_rules():
        severity = f"{rule.severity!s}{', opt-in' * rule.is_opt_in}"
        if selector:
            click.echo(f"# {rule.code} {rule.name} ({severity})\n\n{rule.page}\n")
        else:
            click.echo(f"{rule.code}  {rule.name:<27}{severity:<14}{rule.summary}")


def _report(outcome: Outcome, output_format: str) -> None:
    if output_format == "json":
        sys.stdout.write(json_format.render(outcome.diagnostics))
    else:
        render = full.render if output_format == "full" else concise.render
        write_lines([*render(outcome.diagnostics), _summary(outcome)], sys.stdout)


def _summary(outcome: Outcome) -> Line:
    files = counted(outcome.file_count, "file")
    counts = Counter(each.severity for each in outcome.diagnostics)
    found = ", ".join(counted(counts[each], str(each)) for each in sorted(counts, reverse=True))
    return [(f"Found {found} in {files}." if found else f"No findings in {files}.", "bold")]
