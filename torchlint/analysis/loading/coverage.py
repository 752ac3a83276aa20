"""Why each loader that has no finding is fine or unknown."""

from __future__ import annotations

from torchlint.analysis.coverage import Verdict, fine, unknown
from torchlint.analysis.loading import doubts
from torchlint.analysis.loading.datasets import doubt_about_calling, unresolved_part
from torchlint.analysis.loading.epochs import is_lost_track_of
from torchlint.analysis.loading.loaders import Loader
from torchlint.analysis.values import configs
from torchlint.analysis.values.kinds import Const, CutOff, Host, Object, Picked, Values, of_kind
from torchlint.source.nodes import brief


def of_loader(loader: Loader) -> Verdict:
    if loader.is_in_test:
        return fine("it is in a test")
    if is_lost_track_of(loader):
        return unknown("its sampler needs `set_epoch`, and no loop over it is in sight")
    if loader.has_workers:
        return fine("it has workers")
    if loader.is_only_glanced_at:
        return fine("few batches are drawn from it, or each is only shown")
    if not loader.costly_dataset:
        return _of_samples(loader)
    if loader.has_no_workers:
        return (
            fine("its batches are collated on the GPU, which rules out workers")
            if loader.collates_on_gpu
            else fine("its finding is suppressed or not selected")
        )
    workers = loader.option("num_workers")
    if workers is None:
        return unknown("its worker count is among arguments that can't be resolved")
    return unknown(f"its worker count, `{brief(workers.node)}`, {_why_unknown(configs.settled(workers))}")


def _of_samples(loader: Loader) -> Verdict:
    given = loader.option("dataset")
    if given is None or not given.values:
        return unknown("its dataset can't be resolved")
    if part := unresolved_part(given):
        return unknown(f"`{brief(part.node)}` {_why_unknown(part.values)}")
    doubt = next(filter(None, (each.doubt for each in loader.datasets)), None)
    if doubt := doubt or doubt_about_calling(loader.collate_frames):
        is_a_call = doubt.endswith(doubts.HIDDEN_CODE)
        return unknown(doubt, "if it reads a file, name it in `costly-readers`" if is_a_call else None)
    collate = loader.option("collate_fn")
    if collate and any(map(doubts.is_foreign, collate.values)):
        return unknown(f"`{brief(collate.node)}` {doubts.HIDDEN_CODE}")
    return fine("its samples cost little")


def _why_unknown(values: Values) -> str:
    if of_kind(values, CutOff):
        return "has more sources than are followed"
    return (
        "is chosen at run time"
        if values and all(isinstance(each, (Host, Const, Object, Picked)) for each in values)
        else "can't be resolved"
    )
