"""What PyTorch's process groups and profilers do to the queue."""

from __future__ import annotations

from torchlint.analysis.execution.events import Event, Wait
from torchlint.analysis.values import calls
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import Const, Object, Sequence, Symbol, Value, of_kind
from torchlint.libraries.registry import known


def runs_under_gloo(frame: Frame) -> bool:
    """Whether the file starts its own Gloo process group, whose collectives run on the host."""
    starts = (
        Ref(node, frame.evaluator.frame(scope))
        for node, scope in frame.scope.module.calls_named({"init_process_group"})
    )
    backends = [calls.arguments_of(each).get("backend", 0) for each in starts]
    return bool(backends) and all(each and each.values == (Const("gloo"),) for each in backends)


def has_several_processes(accelerator: Object) -> bool:
    def are_several(value: Value) -> bool:
        if isinstance(value, Sequence):
            return len(value.items) > 1
        return isinstance(value, Const) and isinstance(value.value, int) and value.value > 1

    counts = filter(None, map(accelerator.arguments.get, known.process_counts))
    return any(each.values and all(map(are_several, each.values)) for each in counts)


def of_leaving(manager: Ref) -> list[Event]:
    """The events of leaving a `with`. A profiler that records the GPU waits for it there."""
    called = calls.library_names(manager)
    if not known.profilers.has_any(called):
        return []
    arguments = calls.arguments_of(manager)
    if activities := arguments.get("activities"):
        listed = [item.values for each in of_kind(activities.values, Sequence) if not each.views for item in each.items]
        records_gpu = not listed or not all(
            isinstance(each, Symbol) and each.name.endswith(".CPU") for item in listed for each in item
        )
    else:
        asked = arguments.get("use_cuda") or arguments.get("use_device")
        records_gpu = "torch.profiler.profile" in called or (asked is not None and asked.constant is not False)
    return [Wait(manager)] if records_gpu else []
