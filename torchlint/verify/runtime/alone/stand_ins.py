"""Tensors for a model's missing inputs, shaped to fit its first layer."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from ..device import torch
from ..missing import Missing, MissingInputError, first_missing

_SHAPES: dict[str, list[tuple[int, tuple[int, ...]]]] = {
    "Conv1d": [(16, (16_000,)), (16, (1024,))],
    "Conv2d": [
        (16, (224, 224)),
        (16, (256, 256)),
        (4, (256, 512)),
        (2, (512, 512)),
        (256, (32, 32)),
        (256, (28, 28)),
        (1, (640, 640)),
    ],
    "Conv3d": [(2, (32, 128, 128)), (2, (16, 112, 112))],
}
_ROWS, _SENTENCES, _TOKENS = 4096, 32, 128


def install(library: Any, on_made: Callable[[str], None]) -> None:
    call = library.nn.Module.__call__
    made: dict[Any, Any] = {}

    def with_stand_ins(module: Any, *args: Any, **kwargs: Any) -> Any:
        if not any(type(each) is Missing for each in (*args, *kwargs.values())):
            return call(module, *args, **kwargs)

        def attempt(tensor: Any) -> Any:
            keywords = {name: tensor if isinstance(each, Missing) else each for name, each in kwargs.items()}
            return call(module, *(tensor if isinstance(each, Missing) else each for each in args), **keywords)

        key = (type(module), getattr(args[0], "shape", None) if args and library.is_tensor(args[0]) else None)
        if key in made:
            return attempt(made[key])
        missing = first_missing([args, kwargs])
        assert missing is not None
        for tensor in _candidates(module, args):
            try:
                result = attempt(tensor)
            except Exception:
                continue
            made[key] = tensor
            described = f"{str(tensor.dtype).partition('.')[2]} tensor of shape {tuple(tensor.shape)}"
            on_made(f"a random {described} for `{type(module).__name__}`, in place of {missing.subject}")
            return result
        raise MissingInputError(missing.cause)

    def in_function(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """A loss's missing target, or a missing mask over a real tensor."""
        name = getattr(function, "__name__", "")
        if len(args) < 2 or not library.is_tensor(args[0]) or not isinstance(args[1], Missing):
            return None
        if name == "__getitem__":
            on_made(f"every element, in place of a selection by {args[1].subject}")
            return args[0]
        if not name.endswith("_loss") and "entropy" not in name:
            return None
        labels, values = _targets(args[0])
        on_made(f"made-up targets for `{name}`, in place of {args[1].subject}")
        return function(args[0], labels if name in ("cross_entropy", "nll_loss") else values, *args[2:], **kwargs)

    Missing.stand_in = in_function
    load = library.nn.Module.load_state_dict

    def load_if_there(module: Any, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        return state_dict if isinstance(state_dict, Missing) else load(module, state_dict, *args, **kwargs)

    library.nn.Module.__call__, library.nn.Module.load_state_dict = with_stand_ins, load_if_there


def excuse_downloads(hub: Any, on_excused: Callable[[str], None]) -> None:
    download = hub.load_state_dict_from_url

    def download_if_online(url: str, *args: Any, **kwargs: Any) -> Any:
        try:
            return download(url, *args, **kwargs)
        except OSError:
            on_excused(f"initial weights, since {url.rpartition('/')[2]} can't be downloaded")
            return Missing(f"the download of {url}")

    hub.load_state_dict_from_url = download_if_online


def _targets(output: Any) -> tuple[Any, Any]:
    """Class labels, and values of the output's own shape."""
    labels = torch().zeros(output.shape[:1] + output.shape[2:], dtype=torch().long, device=output.device)
    return labels, torch().full_like(output, 0.5)


def _candidates(module: Any, args: tuple[Any, ...]) -> Iterator[Any]:
    library = torch()
    layers = (each for each in module.modules() if next(each.parameters(recurse=False), None) is not None)
    layer = next(
        (
            each
            for each in layers
            if hasattr(each, "in_channels") or hasattr(each, "in_features") or hasattr(each, "num_embeddings")
        ),
        None,
    )
    if layer is None:
        if args and library.is_tensor(args[0]) and args[0].ndim:  # a loss, given the model's output
            yield from _targets(args[0])
        return
    weight = next(layer.parameters())
    like = {"device": weight.device, "dtype": weight.dtype}
    if hasattr(layer, "num_embeddings"):
        yield library.randint(layer.num_embeddings, (_SENTENCES, _TOKENS), device=weight.device)
    elif hasattr(layer, "in_features"):
        yield library.rand(_ROWS, layer.in_features, **like)
    else:
        for batch, size in _SHAPES.get(f"Conv{weight.ndim - 2}d", ()):
            yield library.rand(batch, layer.in_channels, *size, **like)
