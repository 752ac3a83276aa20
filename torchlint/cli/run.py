"""What one command does: check, verify, fix and report."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from torchlint.engine.checking import Engine
from torchlint.engine.outcome import Outcome
from torchlint.engine.places import shown_position
from torchlint.engine.selection import collect, is_excluded
from torchlint.engine.settings import Configuration
from torchlint.report.output import TEXT_FORMATS, Style, report_stream, write_report
from torchlint.report.progress import Progress
from torchlint.report.text import counted, write_lines
from torchlint.source.reading import unsaved

if TYPE_CHECKING:
    from torchlint.engine.baseline import Baseline
    from torchlint.engine.fixing import Fixer
    from torchlint.verify.verifier import Options

EXIT_CLEAN, EXIT_FINDINGS, EXIT_ERROR, EXIT_INTERRUPTED = 0, 1, 2, 130


@dataclass(frozen=True)
class Request:
    """The command line, once it is known to make sense."""

    paths: tuple[Path, ...]
    stdin_filename: Path | None
    configuration: Configuration
    force_exclude: bool
    jobs: int
    style: Style
    output_file: Path | None
    fix: bool
    diff: bool
    add_ignore: bool
    baseline: Path | None
    write_baseline: bool
    show_checked: bool
    verify: Options | None


class Run:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._configuration = request.configuration
        self._progress = Progress(is_quiet=request.style.is_quiet)
        self._baseline: Baseline | None = None
        self._stdin: dict[Path, bytes] = {}
        if request.baseline:
            from torchlint.engine import baseline

            self._baseline = baseline.Baseline.read(request.baseline, may_be_missing=request.write_baseline)
        if request.stdin_filename:
            path = Path(os.path.abspath(request.stdin_filename))
            self._stdin[path] = sys.stdin.buffer.read()
            self._paths = [] if request.force_exclude and is_excluded(path, self._configuration) else [path]
        else:
            self._paths = collect(request.paths, self._configuration, force_exclude=request.force_exclude)

    def status(self) -> int:
        """Do the work, and give the exit status."""
        request = self._request
        echoes_source = bool(self._stdin) and (request.fix or request.add_ignore) and not request.diff
        default_stream = sys.stderr if echoes_source else sys.stdout
        with unsaved(self._stdin), report_stream(request.output_file, default_stream) as stream:
            outcome = self._check(self._paths)
            if request.verify and self._verify(outcome, request.verify):
                write_report(outcome, request.style, stream)
                status = EXIT_INTERRUPTED
            elif self._baseline and request.write_baseline:
                status = self._write_baseline(outcome, self._baseline)
            elif request.diff:
                outcome, status = self._show_diff(outcome, stream)
            else:
                outcome = self._fix(outcome) if request.fix or request.add_ignore else outcome
                write_report(outcome, request.style, stream)
                status = EXIT_FINDINGS if self._fails(outcome) else EXIT_CLEAN
            if status == EXIT_CLEAN and outcome.job and outcome.job.has_failed:
                status = EXIT_ERROR
        for failure in outcome.failures:
            self._progress.warn(failure)
        return EXIT_ERROR if outcome.failures and status != EXIT_INTERRUPTED else status

    def _check(self, paths: list[Path]) -> Outcome:
        with self._progress.checking(len(paths)) as show:
            outcome = Engine(
                self._configuration, jobs=self._request.jobs, lists_checked=self._request.show_checked
            ).run(paths, show)
        if self._baseline and not self._request.write_baseline:
            outcome = self._baseline.without_known(outcome)
        if self._request.add_ignore:
            from torchlint.engine.add_ignore import with_comments_as_fixes

            outcome = with_comments_as_fixes(outcome)
        return outcome

    def _fails(self, outcome: Outcome) -> bool:
        standing = (each for each in outcome.diagnostics if not each.is_cleared)
        return any(each.severity >= self._configuration.for_folder(each.site.path.parent).fail_on for each in standing)

    def _verify(self, outcome: Outcome, options: Options) -> bool:
        """Add the verdicts to `outcome`, and say whether the user interrupted."""
        from torchlint.verify.verifier import Verifier

        verifier = Verifier(options, Engine(self._configuration), self._progress)
        outcome.diagnostics, outcome.job = verifier.verify(outcome.diagnostics, self._paths), verifier.job
        if outcome.job and outcome.job.watched and self._request.style.output_format not in TEXT_FORMATS:
            self._progress.say(outcome.job.watched)
        if self._baseline and not self._request.write_baseline:
            from_run = [each for each in outcome.diagnostics if each.is_from_run]
            new = self._baseline.without_known(Outcome(from_run))
            outcome.diagnostics = [
                each for each in outcome.diagnostics if not each.is_from_run or each in new.diagnostics
            ]
            outcome.baselined_count += new.baselined_count
        return verifier.was_interrupted

    def _fixer(self) -> Fixer:
        from torchlint.engine.fixing import Fixer

        return Fixer(self._check, self._paths, allows_unsafe=self._request.style.allows_unsafe)

    def _fix(self, outcome: Outcome) -> Outcome:
        fixer = self._fixer()
        outcome = fixer.fix(outcome)
        for path, content in self._stdin.items():
            sys.stdout.buffer.write(fixer.changes[path].after if path in fixer.changes else content)
        outcome = outcome if self._stdin else fixer.save(outcome)
        for each in (each for change in fixer.changes.values() for each in change.fixed):
            if each.verification:  # the report lists only what remains, and the measurement would be lost
                self._progress.say(f"fixed {shown_position(each.site)}: {each.code} [{each.verification.brief}]")
        return outcome

    def _show_diff(self, outcome: Outcome, stream: TextIO) -> tuple[Outcome, int]:
        from torchlint.report import diff

        fixer = self._fixer()
        outcome = fixer.fix(outcome)
        changes = sorted(fixer.changes.items())
        patch = b"".join(line for path, each in changes for line in diff.patch(path, each.before, each.after))
        if stream.isatty():
            write_lines(diff.for_terminal(patch), stream)
        else:
            stream.buffer.write(patch)
        verb = "ignore" if self._request.add_ignore else "fix"
        unsafe = sum(each.is_fixable(allows_unsafe=True) and not each.is_fixable() for each in outcome.diagnostics)
        more = f" ({unsafe:,} more with `--unsafe-fixes`)" if unsafe and not self._request.style.allows_unsafe else ""
        self._progress.say(f"would {verb} {counted(outcome.fixed_count, 'finding')}{more}")
        return outcome, EXIT_FINDINGS if changes else EXIT_CLEAN

    def _write_baseline(self, outcome: Outcome, baseline: Baseline) -> int:
        if outcome.failures:
            self._progress.warn("the baseline wasn't written, as some files couldn't be checked")
            return EXIT_ERROR
        paths, settings = set(self._paths), self._configuration.for_folder
        has_run = bool(outcome.job and outcome.job.command and not outcome.job.has_failed)
        baseline.write(
            outcome.diagnostics,
            lambda path, code: path in paths and code in settings(path.parent).codes,
            has_run=has_run,
        )
        self._progress.say(f"the baseline {baseline.file} holds {counted(baseline.counts.total(), 'finding')}")
        return EXIT_CLEAN
