"""The command line."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from torchlint import __version__
from torchlint.cli import help_page
from torchlint.cli.run import EXIT_CLEAN, EXIT_ERROR, EXIT_FINDINGS, EXIT_INTERRUPTED, Request, Run
from torchlint.engine import registry
from torchlint.engine.scheduling import default_jobs
from torchlint.engine.settings import Configuration
from torchlint.errors import UsageError
from torchlint.report.output import FORMATS, TEXT_FORMATS, Style
from torchlint.report.text import printable
from torchlint.rule import Severity
from torchlint.source import cache
from torchlint.source.discovery import SUFFIXES

if TYPE_CHECKING:
    from torchlint.verify.plan.planner import Options

_OF_VERIFY = (
    "verify_timeout verify_allow_write verify_allow_network verify_unprotected python device save_snippets verbose"
)
_NEEDS = dict.fromkeys(_OF_VERIFY.split(), "verify")
_CLASHES = {
    "config": ("isolated",),
    "add_ignore": ("fix", "verify"),
    "write_baseline": ("fix", "diff", "add_ignore", "output_file"),
    "verbose": ("quiet",),
    "verify": ("stdin_filename",),
    "lsp": ("verify", "fix", "diff", "add_ignore", "write_baseline", "stdin_filename", "output_file"),
    "statistics": ("diff",),
    "show_checked": ("statistics", "fix", "diff", "add_ignore", "write_baseline"),
}
_FORMAT_BY_SUFFIX = {".html": "html", ".htm": "html", ".json": "json", ".sarif": "sarif"}
_FILE = click.Path(path_type=Path, dir_okay=False)


def _comma_separated(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> list[str] | None:
    return [each.strip() for text in given for each in text.split(",") if each.strip()] if given else None


def _network_targets(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    if not given:
        return ()
    from torchlint.verify.runtime.sandbox.network import normalized

    try:
        return tuple(map(normalized, given))
    except ValueError:  # the value isn't repeated, as a URL may hold a password
        forms = "`host`, `host:443`, `10.0.0.0/24`, `[::1]:29500-29599`, `./socket` or `all`"
        raise click.BadParameter(f"it takes no URL, but a form such as {forms}") from None


def _is_program(word: str) -> bool:
    """As against a path to check, which may be an executable Python script."""
    program = shutil.which(word)
    if program is None or word.lower().endswith(SUFFIXES):
        return False
    if not os.path.dirname(word):
        return not os.path.exists(word)
    with contextlib.suppress(OSError), open(program, "rb") as file:
        start = file.readline(256)
        return not (start.startswith(b"#!") and b"python" in start)
    return True


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """With `--verify`, what follows `--` is the user's command. Otherwise it is more paths, as usual."""
        split = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = args[split + 1 :] if "--verify" in args[:split] else []
        if not ctx.meta["command"] and args[split + 1 :] and _is_program(args[split + 1]):
            raise click.UsageError(f"`-- {args[split + 1]}` is a command, which needs `--verify`", ctx)
        return super().parse_args(ctx, args[:split] if ctx.meta["command"] else args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        help_page.write_options(self.get_params(ctx), ctx, formatter)

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND]"]


@click.command(cls=Command, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path, readable=False))
@click.option(
    "--select",
    multiple=True,
    callback=_comma_separated,
    shell_complete=help_page.complete_rules,
    metavar="RULES",
    help="Run only these rules: codes, prefixes or names.",
)
@click.option(
    "--extend-select",
    multiple=True,
    callback=_comma_separated,
    shell_complete=help_page.complete_rules,
    metavar="RULES",
    help="Run these rules too.",
)
@click.option(
    "--ignore",
    multiple=True,
    callback=_comma_separated,
    shell_complete=help_page.complete_rules,
    metavar="RULES",
    help="Don't run these rules.",
)
@click.option(
    "--fail-on", type=click.Choice([str(each) for each in Severity]), help="The lowest severity that exits 1."
)
@click.option("--exit-zero", is_flag=True, help="Exit 0 even with findings.")
@click.option("--fix", is_flag=True, help="Apply the safe fixes.")
@click.option("--unsafe-fixes", is_flag=True, help="Include the fixes that may change what the code does.")
@click.option("--diff", is_flag=True, help="Print the fixes as a patch, and write nothing.")
@click.option("--add-ignore", is_flag=True, help="Add a suppression comment for each finding.")
@click.option("--baseline", type=_FILE, help="Report only the findings that this file doesn't list.")
@click.option("--write-baseline", is_flag=True, help="Record the current findings in the baseline.")
@click.option(
    "--exclude",
    multiple=True,
    callback=_comma_separated,
    metavar="PATTERNS",
    help="Skip these, in place of the `exclude` setting.",
)
@click.option("--extend-exclude", multiple=True, callback=_comma_separated, metavar="PATTERNS", help="Skip these too.")
@click.option("--force-exclude", is_flag=True, help="Skip excluded paths even when they are named.")
@click.option("--stdin-filename", type=_FILE, help="Check standard input as the content of this file.")
@click.option("--config", type=_FILE, help="Use this settings file for every file.")
@click.option("--isolated", is_flag=True, help="Ignore all settings files.")
@click.option("--no-cache", "-n", is_flag=True, envvar="TORCHLINT_NO_CACHE", help="Neither read nor write the cache.")
@click.option(
    "--cache-dir",
    type=click.Path(readable=False),
    envvar="TORCHLINT_CACHE_DIR",
    metavar="DIR",
    help="Keep the cache here.  [default: in the user's cache folder]",
)
@click.option(
    "--output-format", type=click.Choice(FORMATS), help="[default: by the output file's extension, else full]"
)
@click.option("--output-file", "-o", type=_FILE, help="Write the report here.")
@click.option("--show-checked", is_flag=True, help="List every timer and loader that was seen, and why it passed.")
@click.option("--statistics", is_flag=True, help="Count the findings of each rule.")
@click.option("--quiet", "-q", is_flag=True, help="Print only findings and errors.")
@click.option(
    "--jobs",
    "-j",
    type=click.IntRange(1),
    metavar="N",
    help="The most processes to check files in.  [default: the cores, up to 8]",
)
@click.option("--verify", is_flag=True, help="Run the flagged code, or COMMAND, and measure each finding.")
@click.option(
    "--verify-timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="The limit for each whole run.  [default: 120, for COMMAND from its first step]",
)
@click.option(
    "--verify-allow-write",
    multiple=True,
    type=click.Path(path_type=Path, exists=True, resolve_path=True),
    metavar="PATH",
    help="Let the code really write to this folder or file.",
)
@click.option(
    "--verify-allow-network",
    multiple=True,
    callback=_network_targets,
    metavar="HOST[:PORT]",
    help="Let the code connect to this host, range or socket's path, or to `all`.",
)
@click.option("--verify-unprotected", is_flag=True, help="Run the code even where the kernel can't hold it back.")
@click.option(
    "--python", metavar="PATH", help="The interpreter or environment to verify in.  [default: the active one]"
)
@click.option("-v", "--verbose", is_flag=True, help="Show the job's output as it runs, and keep the recording.")
@click.option("--device", metavar="cuda:N", help="The GPU to verify on.")
@click.option(
    "--save-snippets",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="Keep each measured run as a script.",
)
@click.option("--lsp", is_flag=True, help="Serve an editor, on standard input and output.")
@click.option("--completion", type=click.Choice(["bash", "zsh", "fish"]), help="Print the shell's completion script.")
@click.option("--explain", metavar="RULE", shell_complete=help_page.complete_rules, help="Show a rule's page.")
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
        _discard_output()
        status = EXIT_FINDINGS
    except OSError as error:  # such as a full disk under the report
        click.echo(f"torchlint: {printable(str(error))}", err=True)
        status = EXIT_ERROR
        _discard_output()
    except Exception:  # left to Python, it would exit 1, which means findings
        import traceback

        click.echo(f"torchlint: internal error\n{traceback.format_exc()}", err=True, nl=False)
        status = EXIT_ERROR
    sys.exit(status)


def _discard_output() -> None:
    """Or Python tries to write what is buffered once more on exit, and complains."""
    with contextlib.suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run(options: dict[str, Any]) -> int:
    if options["explain"] or options["list_rules"]:
        _describe_rules(options["explain"])
        return EXIT_CLEAN
    if options["completion"]:
        click.echo(help_page.completion_script(main, options["completion"]))
        return EXIT_CLEAN
    options["output_format"] = options["output_format"] or _format_for(options["output_file"])
    if options["stdin_filename"] is None and Path("-") in options["paths"]:
        options["stdin_filename"] = Path("-")
    _check_combination(options)
    keys = ("select", "extend_select", "ignore", "exclude", "extend_exclude", "fail_on")
    flags = {key.replace("_", "-"): options[key] for key in keys if options[key] is not None}
    configuration = Configuration(flags, options["isolated"], options["config"], cache_folder=_cache_folder(options))
    if options["lsp"]:
        return _serve(configuration, options["baseline"])
    configuration.for_folder(Path.cwd())
    style = Style(*(options[key] for key in ("output_format", "statistics", "quiet", "unsafe_fixes", "add_ignore")))
    as_given = (
        "stdin_filename",
        "force_exclude",
        "output_file",
        "fix",
        "diff",
        "add_ignore",
        "baseline",
        "write_baseline",
        "show_checked",
        "exit_zero",
    )
    request = Request(
        paths=options["paths"] or (Path(),),
        configuration=configuration,
        jobs=options["jobs"] or default_jobs(),
        style=style,
        verify=_verify_options(options) if options["verify"] else None,
        **{key: options[key] for key in as_given},
    )
    return Run(request).status()


def _cache_folder(options: dict[str, Any]) -> Path | None:
    """`--verify` promises to leave the user's cache folder as it is."""
    named = options["cache_dir"]
    if options["no_cache"] or (options["verify"] and not named):
        return None
    return Path(os.path.expanduser(named)).absolute() if named else cache.default_folder()


def _format_for(report: Path | None) -> str:
    suffix = report.suffix.lower() if report else ""
    return "sarif" if report and report.name.endswith(".sarif.json") else _FORMAT_BY_SUFFIX.get(suffix, "full")


def _serve(configuration: Configuration, baseline: Path | None) -> int:
    try:
        from torchlint.lsp.server import serve
    except ModuleNotFoundError as error:
        if error.name not in ("pygls", "lsprotocol"):
            raise
        raise UsageError(
            '`--lsp` needs pygls: install torchlint with its extra, as in `pip install ".[lsp]"`'
        ) from error
    serve(configuration, baseline)
    return EXIT_CLEAN


def _check_combination(options: dict[str, Any]) -> None:
    def flag(name: str) -> str:
        return "standard input" if name == "stdin_filename" else f"`--{name.replace('_', '-')}`"

    for name, needed in _NEEDS.items():
        if options[name] and not options[needed]:
            raise UsageError(f"{flag(name)} needs {flag(needed)}")
    for name, others in _CLASHES.items():
        for other in others:
            if options[name] and options[other]:
                raise UsageError(f"{flag(name)} can't be used with {flag(other)}")
    if options["stdin_filename"] and set(options["paths"]) - {Path("-")}:
        raise UsageError("standard input can't be checked along with other paths")
    for name in ("statistics", "show_checked"):
        if options[name] and options["output_format"] not in (*TEXT_FORMATS, "json"):
            raise UsageError(f"{flag(name)} has no {options['output_format']} format")


def _describe_rules(selector: str | None) -> None:
    for rule in registry.matching(selector) if selector else registry.installed_rules():
        severity = f"{rule.severity!s}{', opt-in' * rule.is_opt_in}"
        if selector:
            click.echo(f"# {rule.code} {rule.name} ({severity})\n\n{rule.page}\n")
        else:
            click.echo(f"{rule.code}  {rule.name:<26} {severity:<15} {rule.summary}")


def _verify_options(options: dict[str, Any]) -> Options:
    from torchlint.verify.plan.planner import Options

    names = ("python", "device", "verify_timeout", "save_snippets", "verify_allow_write", "verify_allow_network")
    command = click.get_current_context().meta["command"]
    return Options(command, *(options[each] for each in (*names, "verify_unprotected", "verbose")))
