"""Checks for anomaly detection that is switched on for the whole program.

It records a traceback for every operation and tests every gradient, so it is meant for debugging only.
"""

from torchlint.analysis import triggers
from torchlint.rule import Finding, Fix, Severity, rule
from torchlint.source.edits import Edit


@rule("EX001", "anomaly-detection-left-on", Severity.WARNING, trigger=triggers.mentions("set_detect_anomaly"))
def check(module):
    for call in module.calls_to({"torch.autograd.set_detect_anomaly"}):
        mode = call.site.at(call.node.args[0].value) if call.node.args else None
        if mode and mode.text == "True" and call.site.scope is module.scope:
            yield Finding(
                call.site,
                "anomaly detection slows down every step",
                help="switch it on only while debugging",
                fix=Fix("Switch it off", (Edit(mode.span, "False"),), is_safe=False),
            )
