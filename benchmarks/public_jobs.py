"""Hold the step that `--verify` reports to separate timing, on unedited public projects with made-up data. Needs a GPU.

This runs their code, in copies. It needs torchvision, matplotlib, TensorBoard, Lightning, Transformers, PEFT, datasets,
PyG, tyro and Gymnasium 0.29.
"""

import argparse
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import public_data as data

TIME_LIMIT, VERIFY_LIMIT = 90, 200
"""In seconds. `--verify` gives up by itself 120 seconds after the first step."""


class Step(NamedTuple):
    """One round of the innermost loop that trains the model."""

    file: str
    line: str
    """Part of the text of a line that runs once a step."""
    period: int = 1
    """The steps after which the job's work repeats, evaluation included, where that takes under 15 seconds."""
    function: str = ""
    """A library's function that is called once a step. `line` then only has to come before the first."""


class Advice(NamedTuple):
    arguments: str = ""
    replacements: tuple[tuple[str, str, str], ...] = ()
    """A file, text that it holds once, and the new text."""
    period: int | None = None
    """Where the advice changes the step's."""


class Job(NamedTuple):
    repository: str
    commit: str
    kind: str
    framework: str
    folder: str
    """It is checked, the job runs in it, and the job's files are named from it."""
    command: str
    """What follows `python`."""
    generate: Callable[[Path], None]
    step: Step
    advice: Advice = Advice()


BATCHES_ON_THE_GPU = """\
read = lambda split: np.fromfile(os.path.join(data_dir, f"{split}.bin"), np.uint16).astype(np.int64)
texts = {split: torch.from_numpy(read(split)).to(device) for split in ("train", "val")}
def get_batch(split):
    starts = torch.randint(len(texts[split]) - block_size, (batch_size, 1), device=device)
    at = starts + torch.arange(block_size, device=device)
    return texts[split][at], texts[split][at + 1]
def as_written(split):"""
COLLATED_BEFOREHAND = """\
class Collated:
    dataset, batches = train_loader.dataset, list(train_loader)
    def __iter__(self):
        return map(__import__("copy").copy, self.batches)
train_loader = Collated()
"""
JOBS = {
    "imagenet": Job(
        "pytorch/examples",
        "77f55b912142e11fcfdf5b530231fb9c52f181e8",
        "vision",
        "PyTorch",
        "imagenet",
        "main.py",
        data.imagenet,
        Step("main.py", "loss.backward()", period=16),  # workers deliver in bursts, and an epoch is too long
        Advice("--workers 16"),
    ),
    "nanogpt": Job(
        "karpathy/nanoGPT",
        "3adf61e154c3fe3fca428ad6bc3818b27a3b8291",
        "language",
        "PyTorch",
        ".",
        "train.py config/train_shakespeare_char.py --compile=False --max_iters=50000",
        data.characters,
        Step("train.py", ".backward()", period=250),
        Advice(replacements=(("train.py", "def get_batch(split):", BATCHES_ON_THE_GPU),)),
    ),
    "ddpm": Job(
        "dome272/Diffusion-Models-pytorch",
        "be352208d0576039fec061238c0e4385a562a2d4",
        "diffusion",
        "PyTorch",
        ".",
        "ddpm.py",
        data.landscapes,
        Step("ddpm.py", "loss.backward()"),
        Advice(
            replacements=(
                ("utils.py", "shuffle=True", "shuffle=True, num_workers=2, pin_memory=True"),
                ("ddpm.py", "images.to(device)", "images.to(device, non_blocking=True)"),
                ("ddpm.py", "shape[0]).to(device)", "shape[0]).to(device, non_blocking=True)"),
                ("ddpm.py", "pbar.set_postfix(", "i % 50 or pbar.set_postfix("),
                ("ddpm.py", "logger.add_scalar(", "i % 50 or logger.add_scalar("),
            )
        ),
    ),
    "ppo": Job(
        "vwxyzjn/cleanrl",
        "fe8d8a03c41a7ef5b523e2e354bd01c363e786bb",
        "reinforcement learning",
        "PyTorch",
        "cleanrl",
        "ppo.py --total-timesteps 5000000",
        data.nothing,
        Step("ppo.py", "loss.backward()", period=16),  # one rollout
        Advice("--num-envs 32 --num-steps 16"),  # as many samples a rollout
    ),
    "gin": Job(
        "pyg-team/pytorch_geometric",
        "5c6461b2305ad068a6d61165b3c55852a11aaa41",
        "graphs",
        "PyTorch",
        "examples",
        "mutag_gin.py --dataset NCI1 --epochs 1000",
        data.molecules,
        Step("mutag_gin.py", "loss.backward()", period=29),
        Advice(replacements=(("mutag_gin.py", "class GIN(", f"{COLLATED_BEFOREHAND}class GIN("),)),
    ),
    "gan": Job(
        "Lightning-AI/pytorch-lightning",
        "7f0c3436cd3f6ad3753125672024fc415cbcb414",
        "vision",
        "Lightning",
        "examples/pytorch/domain_templates",
        "generative_adversarial_net.py",
        data.mnist,
        Step("generative_adversarial_net.py", "self.optimizers()", period=1718),
        Advice(
            replacements=(
                ("generative_adversarial_net.py", "self.log_dict(", "self.global_step % 50 or self.log_dict("),
            )
        ),
    ),
    "olora": Job(
        "huggingface/peft",
        "5d602fdbff04c33c1c4de55cda9d4ae1d7cb7e40",
        "language",
        "Trainer",
        "examples/olora_finetuning",
        "olora_finetuning.py --base_model opt-125m --data_path alpaca --num_epochs 100",
        data.instructions,
        Step("olora_finetuning.py", "trainer.train()", period=100, function="transformers.Trainer.training_step"),
    ),
}


class JobError(Exception):
    pass


@contextlib.contextmanager
def prepared(job: Job, checkouts: Path) -> Iterator[tuple[Path, Path]]:
    """The job's folder in a copy with its data, and a scratch folder."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        checkout = checkouts / job.repository.replace("/", "+")
        folder = shutil.copytree(checkout, Path(name, "project"), ignore=shutil.ignore_patterns(".git")) / job.folder
        job.generate(folder)
        (scratch := Path(name, "scratch")).mkdir()
        yield folder, scratch


def run(arguments: list[str], folder: Path, scratch: Path, limit: int, **variables: str) -> tuple[str, str, str]:
    """Run Python, and end all that it started. Gives its output, its errors, and how it ended."""
    variables |= {"TMPDIR": str(scratch), "HF_HOME": str(scratch.with_name("cache")), "HF_HUB_OFFLINE": "1"}
    output, errors = scratch / "stdout", scratch / "stderr"
    with output.open("w") as stdout, errors.open("w") as stderr:
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=folder,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    try:
        ending = f"exit code {process.wait(limit)}"
    except subprocess.TimeoutExpired:
        ending = f"no end in {limit} s"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    return output.read_text(errors="replace"), errors.read_text(errors="replace"), ending


def tail(text: str, lines: int = 15) -> str:
    return "".join(f"    {line[:300]}\n" for line in text.splitlines()[-lines:])


def shown(values: dict[str, Any], *keys: str) -> str:
    figures = {key: values.get(key) for key in keys}
    return ", ".join(f"{key} {round(each, 2) if isinstance(each, float) else each}" for key, each in figures.items())


def replace(file: Path, old: str, new: str) -> None:
    text = file.read_text(encoding="utf-8")
    if text.count(old) != 1:
        raise JobError(f"{file.name} holds {old!r} {text.count(old)} times")
    file.write_text(text.replace(old, new), encoding="utf-8")


def insert_tick(folder: Path, step: Step) -> None:
    lines = [line for line in (folder / step.file).read_text(encoding="utf-8").splitlines() if step.line in line]
    if len(lines) != 1:
        raise JobError(f"{len(lines)} lines of {step.file} hold {step.line!r}")
    call = f"tick_in({step.function!r}, {step.period})" if step.function else f"tick({step.period})"
    indent = lines[0].removesuffix(lines[0].lstrip())
    replace(folder / step.file, lines[0], f"{indent}__import__('public_clock').{call}\n{lines[0]}")
    shutil.copy(Path(__file__).with_name("public_clock.py"), folder)


def time_step(job: Job, checkouts: Path, advice: Advice) -> None:
    with prepared(job, checkouts) as (folder, scratch):
        for file, old, new in advice.replacements:
            replace(folder / file, old, new)
        insert_tick(folder, job.step._replace(period=advice.period or job.step.period))
        arguments, result = shlex.split(f"{job.command} {advice.arguments}"), scratch / "figures.json"
        began = time.monotonic()
        output, errors, ending = run(arguments, folder, scratch, TIME_LIMIT, STEP_FIGURES=str(result))
        if not result.exists():
            raise JobError(f"{ending}\n{tail(output, 5)}{tail(errors)}")
        figures = json.loads(result.read_text())
        figures["start_s"] = time.monotonic() - began - figures["stepped_s"]
    print(f"  {'advised' if any(advice) else 'timed'}: {shown(figures, 'step_ms', 'median_ms', 'steps', 'start_s')}")


def verify(name: str, job: Job, checkouts: Path, flags: list[str], out: Path | None) -> None:
    options = ["--isolated", "--verify", "--verbose", "--show-checked", "--output-format", "json", *flags]
    arguments = ["-m", "torchlint", *options, ".", "--", sys.executable, *shlex.split(job.command)]
    with prepared(job, checkouts) as (folder, scratch):
        began = time.monotonic()
        output, errors, ending = run(arguments, folder, scratch, VERIFY_LIMIT)
        seconds = time.monotonic() - began
        if out:
            out.mkdir(parents=True, exist_ok=True)
            (out / f"{name}.json").write_text(output, encoding="utf-8")
            (out / f"{name}.stderr").write_text(tail(errors, 300), encoding="utf-8")
            if kept := re.search(r"the\s+recording\s+is\s+kept\s+in\s+(\S+\.json)", errors):
                shutil.copyfile(kept[1], out / f"{name}.recording.json")
    if output.strip():
        report = json.loads(output)
        keys = ("step_ms", "gpu_ms", "corrected_step_ms", "is_measured", "steps", "trouble")
        print(f"  verified in {seconds:.0f} s: {shown(report.get('job') or {}, *keys)}")
        for finding in report["findings"]:
            result = shown(finding.get("verification") or {}, "verdict", "step_as_written_ms", "step_corrected_ms")
            print(f"    {finding['code']} {finding['filename']}:{finding['location']['row']}: {result}")
            print(f"      {finding.get('message')}\n      help: {finding.get('help')}")
    if not output.strip() or ending not in ("exit code 0", "exit code 1"):
        raise JobError(f"{ending}\n{tail(errors)}")


@contextlib.contextmanager
def surviving(name: str, failed: set[str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        failed.add(name)
        print(f"  failed: {error if isinstance(error, JobError) else traceback.format_exc()}")
    sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path, help="holds a folder named OWNER+NAME for each repository")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(JOBS)}; by default all")
    parser.add_argument("--time", action="store_true", help="time the step without torchlint")
    parser.add_argument("--verify", action="store_true", help="watch the unedited job with torchlint")
    parser.add_argument("--advised", action="store_true", help="time the step with the advice applied")
    parser.add_argument("--flags", type=shlex.split, default=[], help="more options for torchlint, as --flags='-j 1'")
    parser.add_argument("--out", type=Path, help="keep each report, recording and tail of errors in this folder")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.names if name not in JOBS]:
        parser.error(f"no job is named {', '.join(unknown)}")
    if not (options.time or options.verify or options.advised):
        parser.error("give --time, --verify or --advised")
    failed: set[str] = set()
    for name in options.names or JOBS:
        job = JOBS[name]
        print(f"{name}: {job.repository} at {job.commit[:7]} ({job.kind}, {job.framework})", flush=True)
        if options.time:
            with surviving(name, failed):
                time_step(job, options.checkouts, Advice())
        if options.verify:
            with surviving(name, failed):
                verify(name, job, options.checkouts, options.flags, options.out)
        if options.advised and any(job.advice):
            with surviving(name, failed):
                time_step(job, options.checkouts, job.advice)
        elif options.advised:
            print("  advised: no advice")
    if failed:
        sys.exit(f"failed: {', '.join(sorted(failed))}")


if __name__ == "__main__":
    main()
