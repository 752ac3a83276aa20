"""Why each loader that has no finding is fine or unknown."""

from __future__ import annotations

from torchlint.analysis.coverage import Verdict, fine, unknown
from torchlint.analysis.loading.loaders import Loader
from torchlint.analysis.values import configs
from torchlint.analysis.values.kinds import Const, CutOff, Host, Object, Unknown, Values, of_kind
from torchlint.libraries.registry import known
from torchlint.source.nodes import brief


def of_loader(loader: Loader) -> Verdict:
    if loader.is_in_test:
        return fine("it is in a test")
    if loader.has_workers:
        return fine("it has workers")
    if loader.is_only_glanced_at:
        return fine("at most one batch is drawn from it, or each is only shown")
    given = loader.option("dataset")
    if not loader.costly_dataset:
        if given is None or not loader.datasets or of_kind(given.values, Unknown):
            name = f"`{brief(given.node)}`" if given else "its dataset"
            return unknown(f"{name} {_why_unknown(given.values if given else ())}")
        if foreign := next((each for each in loader.datasets if _is_foreign(each.value)), None):
            return unknown(f"the code of `{foreign.name}` is not in sight")
        if call := next(filter(None, (each.unresolved_call for each in loader.datasets)), None):
            return unknown(
                f"`{brief(call.node)}` is code that is not in sight", "if it reads a file, name it in `costly-readers`"
            )
        return fine("its samples cost little")
    if loader.has_no_workers:
        return (
            fine("its samples use the GPU, which rules out workers")
            if loader.touches_gpu
            else fine("its finding is suppressed or not selected")
        )
    workers = loader.option("num_workers")
    if workers is None:
        return unknown("its worker count is among arguments that can't be resolved")
    return unknown(f"its worker count, `{brief(workers.node)}`, {_why_unknown(configs.settled(workers))}")


def _is_foreign(dataset: object) -> bool:
    described = known.plain_datasets | known.cached_datasets
    return isinstance(dataset, Object) and dataset.name not in described


def _why_unknown(values: Values) -> str:
    if of_kind(values, CutOff):
        return "has more sources than are followed"
    return (
        "is chosen at run time"
        if values and all(isinstance(each, (Host, Const, Object)) for each in values)
        else "can't be resolved"
    )
