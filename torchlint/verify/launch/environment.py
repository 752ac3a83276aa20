"""The variables that a run's processes start with."""

from __future__ import annotations

import os
from collections.abc import Mapping

from torchlint.verify.launch import shims
from torchlint.verify.runtime.plan import Plan
from torchlint.verify.runtime.sandbox import caches, trackers
from torchlint.verify.runtime.sandbox.network import Network
from torchlint.verify.runtime.storing import FOLDER_VARIABLE

HUB_OFFLINE = "HF_HUB_OFFLINE"
_WITHOUT_THE_HUB = dict.fromkeys((HUB_OFFLINE, "TRANSFORMERS_OFFLINE", "HF_DATASETS_OFFLINE"), "1")
_WITHOUT_A_NETWORK = {"NO_ALBUMENTATIONS_UPDATE": "1", "YOLO_OFFLINE": "true", "HF_HUB_DISABLE_TELEMETRY": "1"}


def inherited(plan: Plan) -> dict[str, str]:
    return {
        **{name: value for name, value in os.environ.items() if name not in trackers.DESTINATIONS},
        **plan.environment,
    }


def for_run(plan: Plan, folder: str, python: str, usable_caches: Mapping[str, str]) -> dict[str, str]:
    environment = inherited(plan)
    search = [os.path.join(folder, "boot"), os.environ.get("PYTHONPATH"), plan.environment.get("PYTHONPATH")]
    programs = environment.get("PATH", os.defpath)
    temporary = os.path.join(folder, "t")
    os.mkdir(temporary)
    return {
        **environment,
        **trackers.variables(folder),
        **_for_network(Network(plan.network, folder, environment), environment),
        **_for_caches(usable_caches, folder),
        FOLDER_VARIABLE: folder,
        "PYTHONPATH": os.pathsep.join(filter(None, search)),
        "PATH": os.pathsep.join([shims.write_shims(folder, python, programs), programs]),
        "BASH_ENV": shims.write_bash_start(folder, environment.get("BASH_ENV")),
        "MPLBACKEND": "Agg",
        "HF_HUB_DISABLE_XET": "1",  # it downloads in native code, past the redirect
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), temporary),
    }


def _for_network(network: Network, environment: Mapping[str, str]) -> dict[str, str]:
    """Otherwise a library retries for minutes before it takes what it has cached."""
    from urllib.parse import urlsplit

    routes = [environment.get("HF_ENDPOINT") or "https://huggingface.co"]
    routes += [value for name, value in environment.items() if name.lower() in ("https_proxy", "all_proxy") and value]
    addresses = (urlsplit(each if "://" in each else f"//{each}") for each in routes)
    ports = {"https": 443, "http": 80}
    reaches_hub = any(network.allows_name(e.hostname or "", e.port or ports.get(e.scheme, 0)) for e in addresses)
    return {**({} if network.is_open else _WITHOUT_A_NETWORK), **({} if reaches_hub else _WITHOUT_THE_HUB)}


def _for_caches(usable: Mapping[str, str], folder: str) -> dict[str, str]:
    """Compilers write natively, so no redirect helps them. Inductor's would move with `TMPDIR`, so it is named."""
    moved = {name: caches.in_scratch(folder, name) for name in caches.VARIABLES if name not in usable}
    return {**moved, **{name: place for name, place in usable.items() if name == caches.INDUCTOR_CACHE}}
