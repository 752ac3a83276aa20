"""The command line."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import click

from torchlint import __version__, registry
from torchlint.config import Configuration
from torchlint.engine import Engine, Outcome, collect
from torchlint.errors import UsageError
from torchlint.report.output import FORMATS, report_stream, write_report
from torchlint.report.progress import Progress
from torchlint.report.text import printable
from torchlint.rule import Severity

EXIT_CLEAN, EXIT_FINDINGS, EXIT_ERROR, EXIT_INTERRUPTED = 0, 1, 2, 130


def _selectors(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> list[str] | None:
    return [each.strip() for text in given for each in text.split(",") if each.strip()] if given else None


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """With `--verify`, what follows `--` is the user's command. Otherwise it is more paths, as usual."""
        split = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = args[split + 1 :] if "--verify" in args[:split] else []
        return super().parse_args(ctx, args[:split] if ctx.meta["command"] else args)

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND]"]


@click.command(cls=Command, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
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
@click.option("--output-format", type=click.Choice(FORMATS), default="full", show_default=True)
@click.option("--output-file", "-o", type=click.Path(path_type=Path, dir_okay=False), help="Write the report here.")
@click.option("--verify", is_flag=True, help="Run the flagged code, or COMMAND, and measure each finding.")
@click.option(
    "--verify-timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="The limit for each run.  [default: 120]",
)
@click.option(
    "--python", metavar="PATH", help="The interpreter or environment to verify in.  [default: the active one]"
)
@click.option("--device", metavar="cuda:N", help="The card to verify on.")
@click.option(
    "--save-snippets",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="Keep each measured run as a script.",
)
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
    for name in ("verify_timeout", "python", "device", "save_snippets"):
        if options[name] is not None and not options["verify"]:
            raise UsageError(f"`--{name.replace('_', '-')}` needs `--verify`")
    engine, progress = Engine(configuration), Progress()
    paths = collect(options["paths"] or [Path()])
    with report_stream(options["output_file"]) as stream:
        with progress.checking(len(paths)) as show:
            outcome = engine.run(paths, show)
        was_interrupted = options["verify"] and _verify(outcome, engine, progress, options)
        write_report(outcome, options["output_format"], stream)
    for failure in outcome.failures:
        progress.say(failure)
    if was_interrupted:
        return EXIT_INTERRUPTED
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


def _verify(outcome: Outcome, engine: Engine, progress: Progress, options: dict[str, Any]) -> bool:
    """Add the verdicts to `outcome`, and say whether the user interrupted."""
    from torchlint.verify.verifier import Options, Verifier

    command = click.get_current_context().meta["command"]
    timeout = options["verify_timeout"] or Options.timeout
    chosen = Options(command, options["python"], options["device"], timeout, options["save_snippets"])
    verifier = Verifier(chosen, engine.project_of, progress)
    outcome.diagnostics = verifier.verify(outcome.diagnostics)
    return verifier.was_interrupted
