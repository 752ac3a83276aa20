"""The variables that a run's processes start with."""

from __future__ import annotations

import os
from pathlib import Path

from . import launchers, permissions
from .plan import FOLDER_VARIABLE, Plan

_QUIET_TRACKERS = {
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
_TRACKER_DESTINATIONS = frozenset({
    "MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID", "TRACKIO_SPACE_ID", "TRACKIO_SERVER_URL", "TRACKIO_DATASET_ID",
    "TRACKIO_BUCKET_ID", "TRACKIO_WEBHOOK_URL",
})  # fmt: skip


def for_run(plan: Plan, folder: str, python: str) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in _TRACKER_DESTINATIONS}
    environment = {**permissions.inductor_cache(), **inherited, **_QUIET_TRACKERS, **plan.environment}
    search = [os.path.join(folder, "boot"), os.environ.get("PYTHONPATH"), plan.environment.get("PYTHONPATH")]
    programs = environment.get("PATH", os.defpath)
    temporary = os.path.join(folder, "t")
    os.mkdir(temporary)
    return {
        **environment,
        FOLDER_VARIABLE: folder,
        "PYTHONPATH": os.pathsep.join(filter(None, search)),
        "PATH": os.pathsep.join([launchers.write_shims(folder, python, programs), programs]),
        "BASH_ENV": launchers.write_bash_start(folder, environment.get("BASH_ENV")),
        "MPLBACKEND": "Agg",
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), temporary),
        **dict.fromkeys(("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"), Path(folder, "mlflow").as_uri()),
        "TRACKIO_DIR": os.path.join(folder, "trackio"),
    }
