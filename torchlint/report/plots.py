"""A verification's figures as inline SVG."""

from __future__ import annotations

from html import escape
from typing import NamedTuple

from torchlint.report.text import counted
from torchlint.verify.runtime import display
from torchlint.verify.runtime.stats import Measurement, milliseconds
from torchlint.verify.runtime.verdicts import Verification

_WIDTH, _LEFT, _BAR, _ROW, _HEIGHT = 800, 160, 320, 28, 110


class Bar(NamedTuple):
    label: str
    measurement: Measurement | None
    style: str
    remark: str = ""


def comparison(result: Verification) -> str:
    written, corrected = result.labels
    return _bars(
        "As written and corrected", [Bar(written, result.as_written, "bad"), Bar(corrected, result.corrected, "good")]
    )


def sweep(result: Verification) -> str:
    bars = []
    for number, trial in enumerate(result.trials):
        label = counted(trial.workers, "worker") + ", pinned" * trial.is_pinned
        first = f"first batch {milliseconds(trial.first_batch_ms)}" if trial.first_batch_ms else ""
        role = "as written" if number == 0 else "best" if trial.is_best else ""
        style = "bad" if number == 0 else "good" if trial.is_best else "soft"
        bars.append(Bar(label, trial.steady, style, ", ".join(filter(None, (role, first)))))
    return _bars("The steady time for each batch", bars, has_heading=True)


def series(result: Verification) -> str:
    truth = result.corrected.median if result.corrected else 0
    top, floor = max(*result.series, truth) or 1, 30 + _HEIGHT
    step = (_BAR + 130) / (len(result.series) - 1)
    points = " ".join(
        f"{_LEFT + at * step:.1f},{floor - _HEIGHT * ms / top:.1f}" for at, ms in enumerate(result.series)
    )
    level, right = floor - _HEIGHT * truth / top, _LEFT + _BAR + 130
    title = f"As written, call by call {display.series_remark(result)}"
    return _figure(
        title,
        floor + 22,
        f'<text x="0" y="14" class="soft">{escape(title)}</text>'
        f'<line class="axis" x1="{_LEFT}" x2="{right}" y1="{floor}" y2="{floor}"/>'
        f'<line class="truth" x1="{_LEFT}" x2="{right}" y1="{level:.1f}" y2="{level:.1f}"/>'
        f'<polyline points="{points}"/>'
        f'<text x="{right + 8}" y="{level + 4:.1f}" class="good">true: {milliseconds(truth)}</text>'
        f'<text x="{_LEFT - 10}" y="34" text-anchor="end" class="soft">{milliseconds(top)}</text>'
        f'<text x="{_LEFT - 10}" y="{floor}" text-anchor="end" class="soft">0</text>'
        f'<text x="{right}" y="{floor + 16}" text-anchor="end" class="soft">call {len(result.series)}</text>',
    )


def _bars(title: str, bars: list[Bar], *, has_heading: bool = False) -> str:
    longest = max((bar.measurement.median for bar in bars if bar.measurement), default=0) or 1
    parts = [f'<text x="0" y="16" class="soft">{title}</text>'] * has_heading
    for row, (label, measurement, style, remark) in enumerate(bars, has_heading):
        y = row * _ROW
        length = max(2, _BAR * measurement.median / longest) if measurement else 0
        figure = f"{measurement.value_text} {measurement.spread_text}" if measurement else "fails"
        parts.append(
            f'<text x="{_LEFT - 10}" y="{y + 17}" text-anchor="end">{escape(label)}</text>'
            f'<rect class="{style}" x="{_LEFT}" y="{y + 3}" width="{length:.1f}" height="20" rx="2"/>'
            f'<text x="{_LEFT + length + 8:.1f}" y="{y + 17}">{figure} '
            f'<tspan class="soft">{escape(remark)}</tspan></text>'
        )
    return _figure(title, (len(bars) + has_heading) * _ROW, "".join(parts))


def _figure(title: str, height: int, content: str) -> str:
    return f'<svg viewBox="0 0 {_WIDTH} {height}" role="img" aria-label="{escape(title)}">{content}</svg>'
