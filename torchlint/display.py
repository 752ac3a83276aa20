"""A verification as lines of styled text, for torchlint's report and for a saved script alike."""

from __future__ import annotations

from collections.abc import Iterator

from torchlint.results import Trial, Verdict, Verification, milliseconds

Line = list[tuple[str, str]]
"""Pieces of text, each with a rich style."""

_STYLES = {Verdict.CONFIRMED: "bold red", Verdict.CRASHES: "bold red", Verdict.NOT_VERIFIED: "bold yellow"}
_BAR_WIDTH = 30
_SERIES_WIDTH = 40
_LEVELS = "▁▂▃▄▅▆▇█"
_MOST_LISTED = 6


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('x') else 's'}"


def lines(result: Verification) -> Iterator[Line]:
    style = _STYLES.get(result.verdict, "bold green")
    if result.verdict is Verdict.NOT_VERIFIED:
        first, *rest = (result.reason or "").split("\n")
        yield [(f"  {result.verdict}", style), (f": {first}", "")]
        yield from ([(f"    {each}", "")] for each in rest)
    else:
        yield [(f"  {result.verdict}", style), (f" on {conditions(result)}", "")]
    if result.verdict is Verdict.CRASHES:
        yield [("    as written: ", ""), (result.reason or "", "red")]
    elif result.checked and result.verdict is not Verdict.NOT_VERIFIED:
        yield [(f"    {result.reason}", "")]
    yield from _bars(result)
    if alone := expression_times(result):
        yield [(f"    {alone}", "dim")]
    if len(result.series) > 4:
        yield [
            ("    as written, call by call: ", ""),
            (_sparkline(result), "cyan"),
            (f"  {series_remark(result)}", "dim"),
        ]
    if result.trials:
        unit = "then, a step" if result.steps else "then, a batch"
        yield [(f"    {'workers':>7}  {'pinned':<6}  {'first batch':>11}  {unit:>13}", "dim")]
        yield from (_row(each, is_written=not number) for number, each in enumerate(result.trials))
    for stand_in in result.stand_ins[:_MOST_LISTED]:
        yield [("    stand-in: ", "yellow"), (stand_in, "")]
    if len(result.stand_ins) > _MOST_LISTED:
        yield [(f"    and {len(result.stand_ins) - _MOST_LISTED} more stand-ins, listed in the JSON", "dim")]
    yield from ([(f"    {note}", "dim")] for note in result.notes)


def conditions(result: Verification) -> str:
    if result.steps:
        return f"{result.device}, torch {result.torch_version}, your job, {counted(result.steps.count, 'step')}"
    source = "your command" if result.reached_by == "command" else "your code with your inputs"
    source = "your code with stand-ins" if result.stand_ins else source
    samples = f"{result.samples} sample{'s' * (result.samples != 1)}"
    return f"{result.device}, torch {result.torch_version}, {source}, {samples}"


def expression_times(result: Verification) -> str:
    """Where the job's step is the headline. A loader's own times are in its trials."""
    if not (result.steps and result.as_written and result.corrected) or result.trials:
        return ""
    written, corrected = result.as_written.value_text, result.corrected.value_text
    return f"the expression alone: {written} {result.wording.as_written}, {corrected} {result.wording.corrected}"


def series_remark(result: Verification) -> str:
    count = max(1, len(result.series) // 8)
    early, late = (sorted(part)[len(part) // 2] for part in (result.series[:count], result.series[-count:]))
    truth = result.corrected.median if result.corrected and result.is_true_duration else None
    if truth is not None and early < truth / 2 and late > truth * 0.8:
        return f"({milliseconds(early)} at first, {milliseconds(late)} once the launch queue is full)"
    return f"({milliseconds(early)} at first, {milliseconds(late)} after {len(result.series)} calls)"


def _bars(result: Verification) -> Iterator[Line]:
    labels, unit = result.wording[:2], "a step " if result.steps else ""
    longest, width = max((each.median for each in result.headline if each), default=0) or 1, max(map(len, labels))
    for label, each, style, remark in zip(labels, result.headline, ("red", "green"), ("", result.effect)):
        if each:
            text = f"    {label:<{width}}  {each.value_text:>9} {unit}{each.spread_text:<7} "
            yield [
                (text, ""),
                ("█" * max(1, round(_BAR_WIDTH * each.median / longest)), style),
                (f"  {remark}", "bold"),
            ]


def _sparkline(result: Verification) -> str:
    series = result.series
    size = -(-len(series) // _SERIES_WIDTH)
    groups = [series[at : at + size] for at in range(0, len(series), size)]
    top = max(each.median for each in (result.as_written, result.corrected) if each) if result.samples else max(series)
    return "".join(_LEVELS[min(7, int(8 * sum(group) / len(group) / (top or 1)))] for group in groups)


def _row(trial: Trial, *, is_written: bool) -> Line:
    start = f"    {trial.workers:>7}  {'yes' if trial.is_pinned else 'no':<6}  "
    remark = ("  as written" if is_written else "") + ("  best" if trial.is_best else "")
    pace = trial.step or trial.steady
    if trial.error or pace is None or trial.first_batch_ms is None:
        return [(f"{start}{'fails':>11}  {'':>13}{remark or '  ' + str(trial.error)}", "red")]
    times = f"{milliseconds(trial.first_batch_ms):>11}  {pace.value_text:>13}"
    return [(start + times + remark, "bold" if trial.is_best else "")]
