"""Columns that a batch's attention mask leaves out for every row, and the lines that ask for them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from ..collect import batches
from ..device import torch
from ..job import Hook
from ..patching import wrap
from ..records import Line
from ..storing import add_note, read_notes

_ALIGNMENT = 8


class Tokenizers(Hook):
    """Notes the lines that have a Hugging Face tokenizer pad to a fixed length, in whichever process."""

    def install(self) -> None:
        self._noted: set[Line | None] = set()
        self.on_import("transformers.tokenization_utils_base", self._patch)

    def _patch(self, module: Any) -> None:
        wrap(module, "PreTrainedTokenizerBase._get_padding_truncation_strategies", self._choose)

    def _choose(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        chosen = original(*args, **kwargs)
        self.call(self._note, chosen)
        return chosen

    def _note(self, chosen: Any) -> None:
        if chosen[0] == "max_length" and (line := self.job.sites.calling_line(sys._getframe())) not in self._noted:
            self._noted.add(line)
            add_note(self.job.folder, "padding", [line, chosen[2]])

    def line_for(self, columns: int) -> Line | None:
        lines = sorted(read_notes(self.job.folder, "padding"), key=lambda each: each[1] != columns)
        return next((line for line, _ in lines), None)


def widths_of(batch: Any) -> tuple[int, int] | None:
    """The columns of its masks, and those that some row uses. A mask's rows are ones and then zeros."""
    tables = [each for each in batches.tensors(batch) if each.ndim == 2 and not each.is_cuda and each.numel()]
    used: dict[int, int] = {}
    for each in tables:
        is_beside_data = any(other is not each and other.shape == each.shape for other in tables)
        if is_beside_data and each.layout is torch().strided and (each[:, 0] == 1).all():
            lengths = (each != 0).sum(1, keepdim=True)
            if (each == (torch().arange(each.shape[1], device="cpu") < lengths)).all():
                used[each.shape[1]] = max(used.get(each.shape[1], 0), int(lengths.max()))
    return max(used.items(), default=None)


def trimmed(batch: Any) -> Any:
    if (widths := widths_of(batch)) is None:
        return batch
    columns, kept = widths[0], -(-widths[1] // _ALIGNMENT) * _ALIGNMENT

    def cut(tensor: Any) -> Any:
        if tensor.shape[1:2] != (columns,):
            return tensor
        part = tensor[:, :kept].contiguous()
        return part.pin_memory() if tensor.is_pinned() else part

    return batches.mapped(batch, cut)
