"""Timers of metrics and timing libraries."""

from torchlint.libraries.library import Library, Names, words

LIBRARY = Library(
    packages=words("prometheus_client statsd datadog codetiming contexttimer"),
    timing_managers=Names(
        "prometheus_client.*.time statsd.*.timer datadog.*.timed codetiming.Timer contexttimer.Timer contexttimer.timer"
    ),
    timer_starts=Names("codetiming.Timer.start"),
    timer_stops=Names("codetiming.Timer.stop"),
    chainable=Names("prometheus_client.Histogram prometheus_client.Summary prometheus_client.Gauge"),
)
