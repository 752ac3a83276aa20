"""Where a framework's trainer puts the model that it is given."""

from __future__ import annotations

from torchlint.analysis import limits
from torchlint.analysis.queries import query
from torchlint.analysis.semantic.testing import holds_tests
from torchlint.analysis.values import calls
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import CPU, GPU, SOMEWHERE, Device, Place, strongest
from torchlint.libraries.registry import known


@query(on_cycle=SOMEWHERE)
def device(module: Frame) -> Device:
    """It takes the GPU unless it is told not to."""
    evaluator, home = module.evaluator, module.scope.module
    project = evaluator.project
    users = [each for each in project.importers_naming(home.file.path, "Trainer") if not holds_tests(project, each)]
    found = []
    for scope in dict.fromkeys([home, *filter(None, map(project.scope, users[: limits.CALLER_FILES]))]):
        for call in (
            Ref(node, evaluator.frame(inner)) for node, inner in scope.calls_named(scope.file.spellings(["Trainer"]))
        ):
            if known.trainers.has_any(calls.library_names(call)):
                chosen = calls.arguments_of(call).get("accelerator")
                found.append(CPU if chosen and chosen.constant in ("cpu", "tpu") else GPU)
    return strongest(found) or Device(Place.LIKELY)
