"""Switching experiment trackers off, so that a stopped run is neither published nor held up by a closed network."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..patching import after_import

_QUIET = {
    "WANDB_MODE": "disabled",
    "COMET_AUTO_LOG_DISABLE": "1",  # disables the experiment itself
    "COMET_DISABLE_AUTO_LOGGING": "1",  # leaves other libraries unpatched
    "COMET_START_ONLINE": "0",
    "COMET_MODE": "DISABLED",  # read by Hugging Face's callback
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "disabled",
    "MLFLOW_ALLOW_FILE_STORE": "true",
}
DESTINATIONS = frozenset({
    "MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID", "TRACKIO_SPACE_ID", "TRACKIO_SERVER_URL", "TRACKIO_DATASET_ID",
    "TRACKIO_BUCKET_ID", "TRACKIO_WEBHOOK_URL",
})  # fmt: skip


def variables(folder: str) -> dict[str, str]:
    return {
        **_QUIET,
        **dict.fromkeys(("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"), Path(folder, "mlflow").as_uri()),
        "TRACKIO_DIR": os.path.join(folder, "trackio"),
    }


class _Sink:
    """Takes whatever is logged to it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.name = kwargs.get("name", "")

    def _itself(self, *args: Any, **kwargs: Any) -> _Sink:
        return self

    def __getattr__(self, name: str) -> _Sink:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __iter__(self) -> Iterator[Any]:
        return iter(())

    __call__ = __getitem__ = __setitem__ = __enter__ = _itself

    def __exit__(self, *details: object) -> None:
        return None


def switch_off() -> None:
    """litlogger, which Lightning's `LitLogger` wraps, has no variable for that."""

    def replace_experiment(package: Any) -> None:
        real = package.Experiment
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] == package.__name__ and vars(module).get("Experiment") is real:
                vars(module)["Experiment"] = _Sink

    after_import("litlogger", replace_experiment)
