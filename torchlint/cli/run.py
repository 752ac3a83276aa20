"""What one command does: check, verify, fix and report."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from torchlint.display import counted
from torchlint.engine.checking import Engine
from torchlint.engine.outcome import Job, Outcome
from torchlint.engine.places import shown_path, shown_position
from torchlint.engine.selection import collect, is_excluded
from torchlint.engine.settings import Configuration
from torchlint.errors import UsageError
from torchlint.report import ending
from torchlint.report.output import TEXT_FORMATS, Style, report_stream, write_report
from torchlint.report.progress import Progress
from torchlint.report.text import write_lines
from torchlint.source.discovery import SUFFIXES
from torchlint.source.reading import unsaved

if TYPE_CHECKING:
    from torchlint.engine.baseline import Baseline
    from torchlint.engine.fixing import Fixer
    from torchlint.verify.plan.planner import Options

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
    exit_zero: bool
    verify: Options | None


class Run:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._configuration = request.configuration
        self._progress = Progress(
            is_quiet=request.style.is_quiet, is_verbose=bool(request.verify and request.verify.is_verbose)
        )
        self._before_fixes: dict[Path, bytes] = {}
        self._stdin: dict[Path, bytes] = {}
        if request.stdin_filename:
            path = Path(os.path.abspath(request.stdin_filename))
            self._stdin[path] = sys.stdin.buffer.read()
            self._paths = [] if request.force_exclude and is_excluded(path, self._configuration) else [path]
        else:
            self._paths = collect(request.paths, self._configuration, force_exclude=request.force_exclude)
        self._baselines = self._read_baselines()
        self._refuse_to_overwrite(request.output_file)

    def _baseline_of(self, path: Path) -> Path | None:
        return self._request.baseline or self._configuration.for_folder(path.parent).baseline

    def _read_baselines(self) -> list[Baseline]:
        files = dict.fromkeys(filter(None, map(self._baseline_of, self._paths or [Path.cwd() / "_"])))
        if not files:
            if self._request.write_baseline:
                raise UsageError("`--write-baseline` needs `--baseline`, or a `baseline` in the settings")
            return []
        from torchlint.engine.baseline import Baseline

        return [Baseline.read(each, may_be_missing=self._request.write_baseline) for each in files]

    def _refuse_to_overwrite(self, report: Path | None) -> None:
        if report is None:
            return
        inputs = [*self._paths, *(each.file for each in self._baselines), *self._configuration.files_for(Path.cwd())]
        is_an_input = report.is_file() and any(each.is_file() and report.samefile(each) for each in inputs)
        if is_an_input or os.path.realpath(report).lower().endswith((*SUFFIXES, ".pyi")):
            raise UsageError(f"won't write the report over `{report}`, which is source or an input; name another file")

    def status(self) -> int:
        """Do the work, and give the exit status."""
        request = self._request
        echoes_source = bool(self._stdin) and (request.fix or request.add_ignore) and not request.diff
        default_stream = sys.stderr if echoes_source else sys.stdout
        with unsaved(self._stdin), report_stream(request.output_file, default_stream) as stream:
            outcome = self._check(self._paths)
            self._note_stale_entries(outcome)
            if not self._paths and not request.force_exclude:
                named = ", ".join(f"`{each}`" for each in request.paths)
                self._progress.warn(f"no file was checked: {named} holds no Python file that isn't ignored or excluded")
            was_interrupted = request.verify is not None and self._verify(outcome, request.verify)
            outcome = self._new_in(outcome)
            if was_interrupted:
                write_report(outcome, request.style, stream)
                status = EXIT_INTERRUPTED
            elif request.write_baseline:
                status = self._write_baselines(outcome)
            elif request.diff:
                outcome, status = self._show_diff(outcome, stream)
            else:
                outcome = self._fix(outcome) if request.fix or request.add_ignore else outcome
                write_report(outcome, request.style, stream, self._before_fixes)
                status = EXIT_FINDINGS if self._fails(outcome) else EXIT_CLEAN
            if status == EXIT_CLEAN and outcome.job and outcome.job.is_unmeasured:
                status = EXIT_ERROR
        failures = [*outcome.failures, *(outcome.job.faults if outcome.job else ())]
        for failure in failures:
            self._progress.warn(failure)
        if (trouble := ending.sentence(outcome.job)) and not self._shows_a_summary:
            self._progress.warn(trouble)
        status = EXIT_CLEAN if status == EXIT_FINDINGS and request.exit_zero else status
        return EXIT_ERROR if failures and status != EXIT_INTERRUPTED else status

    @property
    def _shows_a_summary(self) -> bool:
        request = self._request
        is_elsewhere = request.output_file or request.write_baseline or request.diff
        return request.style.output_format in TEXT_FORMATS and not request.style.is_quiet and not is_elsewhere

    def _check(self, paths: list[Path]) -> Outcome:
        with self._progress.checking(len(paths)) as show:
            engine = Engine(self._configuration, jobs=self._request.jobs, lists_checked=self._request.show_checked)
            return engine.run(paths, show)

    def _new_in(self, outcome: Outcome) -> Outcome:
        """What is left to report or fix, without the findings that a baseline holds."""
        for baseline in () if self._request.write_baseline else self._baselines:
            outcome = baseline.without_known(outcome)
        if self._request.add_ignore:
            from torchlint.engine.add_ignore import with_comments_as_fixes

            outcome = with_comments_as_fixes(outcome)
        return outcome

    def _note_stale_entries(self, outcome: Outcome) -> None:
        for baseline in () if self._request.write_baseline or outcome.failures else self._baselines:
            if stale := baseline.stale_count(outcome.diagnostics, self._was_checked_for(baseline)):
                gone = f"{shown_path(baseline.file)} lists {counted(stale, 'finding')} that no longer match"
                self._progress.say(f"{gone}{'es' * (stale == 1)}; `--write-baseline` brings it up to date")

    def _was_checked_for(self, baseline: Baseline) -> Callable[[Path, str], bool]:
        paths = {each for each in self._paths if self._baseline_of(each) == baseline.file}
        return lambda path, code: path in paths and code in self._configuration.for_folder(path.parent).codes

    def _fails(self, outcome: Outcome) -> bool:
        standing = (each for each in outcome.diagnostics if not each.is_cleared)
        return any(each.severity >= self._configuration.for_folder(each.site.path.parent).fail_on for each in standing)

    def _verify(self, outcome: Outcome, options: Options) -> bool:
        """Add the verdicts to `outcome`, and say whether the user interrupted."""
        from torchlint.verify.verifier import Verifier

        verifier = Verifier(options, Engine(self._configuration), self._paths, self._progress)
        new = {each.identity for each in self._new_in(outcome).diagnostics}
        outcome.diagnostics, outcome.job = verifier.verify(outcome.diagnostics, new), verifier.job
        if outcome.checked is not None:
            outcome.checked = verifier.settle(outcome.checked, outcome.diagnostics)
        if outcome.job and self._request.style.output_format not in TEXT_FORMATS:
            self._tell_of(outcome.job)
        return verifier.was_interrupted

    def _tell_of(self, job: Job) -> None:
        from torchlint.report import step

        if job.account:
            self._progress.say(step.headline(job.account))
        if job.watched:
            self._progress.say(job.watched)

    def _fixer(self) -> Fixer:
        from torchlint.engine.fixing import Fixer

        return Fixer(
            lambda paths: self._new_in(self._check(paths)), self._paths, allows_unsafe=self._request.style.allows_unsafe
        )

    def _fix(self, outcome: Outcome) -> Outcome:
        fixer = self._fixer()
        outcome = fixer.fix(outcome)
        self._before_fixes = {path: each.before for path, each in fixer.changes.items()}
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

    def _write_baselines(self, outcome: Outcome) -> int:
        if outcome.failures:
            self._progress.warn("the baseline wasn't written, as some files couldn't be checked")
            return EXIT_ERROR
        has_run = bool(outcome.job and outcome.job.is_whole)
        for baseline in self._baselines:
            own = [each for each in outcome.diagnostics if self._baseline_of(each.site.path) == baseline.file]
            baseline.write(own, self._was_checked_for(baseline), has_run=has_run)
            count = counted(baseline.counts.total(), "finding")
            self._progress.say(f"the baseline {shown_path(baseline.file)} holds {count}")
        return EXIT_CLEAN
