"""Which ranks train copies of one model. Ranks that hold parts of it share their batches on purpose."""

from __future__ import annotations

from itertools import product
from typing import Any

from ..collect.batches import tensors
from ..device import torch
from .records import Share

_GROUPS = {
    "DistributedDataParallel": "process_group",
    "FullyShardedDataParallel": "process_group",
    "DeepSpeedEngine": "data_parallel_group",
}

Shapes = set[tuple[int, ...]]


def describe_model(share: Share, model: Any, inputs: Any, batches: Shapes) -> None:
    if not isinstance(model, torch().nn.Module) or not torch().is_grad_enabled():
        return
    if (group := next(filter(None, map(_group, torch().nn.Module.modules(model))), None)) is not None:
        share.group, given = list(torch().distributed.get_process_group_ranks(group)), shapes_of(inputs)
        pairs = product(given - batches, batches - given)
        share.is_cut_up = any(_is_a_part(part, whole, len(share.group)) for part, whole in pairs)


def shapes_of(batch: Any) -> Shapes:
    return {tuple(each.shape) for each in tensors(batch) if not each.is_nested}


def _group(module: Any) -> Any:
    kinds = [each.__name__ for each in type(module).__mro__]
    if "FSDPModule" in kinds:  # its mesh begins with the data-parallel dimension
        shard = next((each for each in module.parameters() if hasattr(each, "device_mesh")), None)
        if shard is None:
            return None
        mesh = shard.device_mesh  # a hybrid one has two, of which the first may have a single rank
        return mesh.get_group(int(mesh.ndim > 1 and mesh.size(0) == 1 and shard.placements[0].is_replicate()))
    return next((getattr(module, _GROUPS[each], None) for each in kinds if each in _GROUPS), None)


def _is_a_part(part: tuple[int, ...], whole: tuple[int, ...], ranks: int) -> bool:
    cut = [(small, large) for small, large in zip(part, whole) if small != large]
    if len(part) != len(whole) or len(cut) != 1:
        return False
    return any(ranks % count == 0 and abs(cut[0][0] * count - cut[0][1]) < count for count in range(2, ranks + 1))
