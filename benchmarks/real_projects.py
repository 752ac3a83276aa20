"""Run `--verify` on programs from the labelled repositories, unedited, in copies with generated data. Needs a GPU.

This runs their code. It needs torchvision, matplotlib, OpenCV and easydict.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from PIL import Image

_MAKE_FACE_WEIGHTS = """
import os, torch
from data import cfg_mnet
from models.net import MobileNetV1
from models.retinaface import RetinaFace
os.makedirs("weights", exist_ok=True)
backbone = {f"module.{key}": value for key, value in MobileNetV1().state_dict().items()}
torch.save({"state_dict": backbone}, "weights/mobilenetV1X0.25_pretrain.tar")
torch.save(RetinaFace(cfg_mnet).state_dict(), "weights/all.pth")
"""


class Trial(NamedTuple):
    repository: str
    file: str
    arguments: tuple[str, ...] = ()
    """With any, the file is verified by command."""
    pictures: tuple[tuple[str, int], ...] = ()
    """A pattern for their paths, and how many."""
    preparation: str = ""


TRIALS = (
    Trial(
        "JansonYuan+Pytorch-Camp",
        "hello pytorch/lesson/lesson-06/2_train_lenet.py",
        pictures=(
            ("hello pytorch/data/rmb_split/train/1/{}.jpg", 640),
            ("hello pytorch/data/rmb_split/valid/1/{}.jpg", 640),
            ("hello pytorch/lesson/lesson-06/test_data/1/{}.jpg", 160),
        ),
    ),
    Trial("JansonYuan+Pytorch-Camp", "hello pytorch/lesson/lesson-33/3_portrait_inference.py"),
    Trial(
        "mengwanguc+gpufs",
        "gpu-model-profile/main-original.py",
        ("pictures", "--arch", "resnet50", "--gpu", "0", "--workers", "12"),
        tuple((f"pictures/{part}/1/{{}}.jpg", count) for part, count in (("train", 16384), ("val", 8))),
    ),
    Trial("TingsongYu+PyTorch-Tutorial-2nd", "code/chapter-11/04_resnet50_speed_test.py"),
    Trial("rasbt+LLMs-from-scratch", "appendix-A/01_main-chapter-code/exercise-solutions.ipynb"),
    Trial(
        "biubug6+Pytorch_Retinaface",
        "detect.py",
        ("--network", "mobile0.25", "--trained_model", "weights/all.pth"),
        (("curve/test.jpg", 1),),
        _MAKE_FACE_WEIGHTS,
    ),
    Trial("researchmm+Stark", "tracking/profile_model_lightning_X_trt.py"),
    Trial(
        "JansonYuan+Pytorch-Camp",
        "hello pytorch/lesson/lesson-29/finetune_resnet18.py",
        pictures=tuple((f"hello pytorch/data/hymenoptera_data/{part}/ants/{{}}.jpg", 640) for part in ("train", "val")),
    ),
    Trial("researchmm+Stark", "tracking/profile_model.py"),
    Trial("JiaRenChang+PSMNet", "main.py"),
    Trial("haofeixu+aanet", "inference.py"),
    Trial("qfgaohao+pytorch-ssd", "vision/ssd/predictor.py"),
)


def prepare(trial: Trial, copy: Path) -> None:
    photo = copy / "generated.jpg"
    Image.effect_noise((640, 480), 20).convert("RGB").save(photo)
    for pattern, count in trial.pictures:
        (copy / pattern).parent.mkdir(parents=True, exist_ok=True)
        for path in (copy / pattern.format(number) for number in range(count)):
            path.unlink(missing_ok=True)
            path.hardlink_to(photo)
    if trial.preparation:
        subprocess.run([sys.executable, "-c", trial.preparation], cwd=copy, check=True)


def verdicts_of(trial: Trial, checkouts: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(checkouts / trial.repository, Path(folder, "project"))
        prepare(trial, copy)
        options = ["--isolated", "--select", "TL101,TL203", "--verify", "--output-format", "json"]
        job = ["--", sys.executable, trial.file, *trial.arguments] if trial.arguments else []
        began = time.monotonic()
        command = [sys.executable, "-m", "torchlint", *options, trial.file, *job]
        done = subprocess.run(command, cwd=copy, capture_output=True, encoding="utf-8")
    if done.returncode not in (0, 1):
        sys.exit(f"torchlint exited {done.returncode} on {trial.file}: {done.stderr.strip()}")
    print(f"{trial.repository}/{trial.file} ({time.monotonic() - began:.0f} s)")
    findings = json.loads(done.stdout)
    for finding in findings:
        result = finding["verification"]
        figures = f"{result['as_written_ms']} against {result['corrected_ms']} ms, {result['samples']} samples"
        details = result["reason"] or f"{figures}, {len(result['stand_ins'])} stand-ins"
        print(f"  {finding['location']['row']} {finding['code']} {result['verdict']}: {details}", flush=True)
    return [each["verification"]["verdict"] for each in findings]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path, help="holds a folder named OWNER+NAME for each repository")
    checkouts = parser.parse_args().checkouts
    verdicts = Counter(verdict for trial in TRIALS for verdict in verdicts_of(trial, checkouts))
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))


if __name__ == "__main__":
    main()
