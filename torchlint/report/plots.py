"""A verification's figures as HTML and inline SVG, which fit any width."""

from __future__ import annotations

from html import escape
from typing import NamedTuple

from torchlint import display
from torchlint.display import counted
from torchlint.results import Measurement, Verification, milliseconds


class Bar(NamedTuple):
    label: str
    measurement: Measurement | None
    style: str
    remark: str = ""


def comparison(result: Verification) -> str:
    bars = map(Bar, result.wording[:2], result.headline, ("bad", "good"), ("", "estimated" * result.is_estimate))
    return _bars("A step of the job" if result.steps else "As written and corrected", list(bars))


def sweep(result: Verification) -> str:
    bars = []
    for number, trial in enumerate(result.trials):
        label = counted(trial.workers, "worker") + ", pinned" * trial.is_pinned
        first = f"first batch {milliseconds(trial.first_batch_ms)}" if trial.first_batch_ms else ""
        role = "as written" if number == 0 else "best" if trial.is_best else ""
        style = "bad" if number == 0 else "good" if trial.is_best else "soft"
        bars.append(Bar(label, trial.step or trial.steady, style, ", ".join(filter(None, (role, first)))))
    return _bars(f"The steady time for each {'step' if result.steps else 'batch'}", bars)


def series(result: Verification) -> str:
    truth = result.corrected.median if result.corrected else 0
    top = max(*result.series, truth) * 1.05 or 1
    points = " ".join(
        f"{100 * at / (len(result.series) - 1):.1f},{100 - 100 * ms / top:.1f}" for at, ms in enumerate(result.series)
    )
    level = 100 - 100 * truth / top
    title = escape(f"As written, call by call {display.series_remark(result)}; dashed, the true {milliseconds(truth)}")
    return (
        f"<figure><figcaption>{title}</figcaption>"
        f'<svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="{title}">'
        f'<line x1="0" x2="100" y1="{level:.1f}" y2="{level:.1f}"/><polyline points="{points}"/></svg></figure>'
    )


def _bars(title: str, bars: list[Bar]) -> str:
    longest = max((bar.measurement.median for bar in bars if bar.measurement), default=0) or 1
    rows = []
    for label, measurement, style, remark in bars:
        share = measurement.median / longest if measurement else 0
        figure = f"{measurement.value_text} {measurement.spread_text}" if measurement else "fails"
        rows.append(
            f'<span>{escape(label)}</span><i class="{style}" style="width: {share:.1%}"></i>'
            f'<span>{figure} <span class="soft">{escape(remark)}</span></span>'
        )
    return f'<figure><figcaption>{title}</figcaption><div class="bars">{"".join(rows)}</div></figure>'
