"""Made-up data for `public_jobs.py`, shaped like what each project downloads. Each function takes the job's folder."""

import json
import pickle
import string
from pathlib import Path

import numpy as np
from PIL import Image

WORDS = 5000


def _pictures(folder: Path, classes: int, each: int, size: tuple[int, int]) -> None:
    photo = Image.effect_noise(size, 20).convert("RGB")
    folder.mkdir(parents=True)
    photo.save(source := folder / "source.jpg")
    for label in range(classes):
        (folder / str(label)).mkdir()
        (first := folder / f"{label}/0.jpg").write_bytes(source.read_bytes())
        for number in range(1, each):
            first.with_stem(str(number)).hardlink_to(first)
    source.unlink()


def _vocabulary() -> list[str]:
    random, letters = np.random.default_rng(0), list(string.ascii_letters)
    return sorted({"".join(random.choice(letters, length)) for length in random.integers(2, 8, WORDS)})


def _prose(length: int) -> list[str]:
    """Words with Zipf's frequencies, so that the loss falls and a best checkpoint is saved."""
    words = _vocabulary()
    weights = 1 / np.arange(1, len(words) + 1)
    return [words[each] for each in np.random.default_rng(0).choice(len(words), length, p=weights / weights.sum())]


def nothing(folder: Path) -> None:
    """For a job that simulates its own data."""


def imagenet(folder: Path) -> None:
    _pictures(folder / "imagenet/train", 1000, 64, (500, 375))
    _pictures(folder / "imagenet/val", 1000, 2, (500, 375))


def landscapes(folder: Path) -> None:
    # The script has this path written in, which on Linux is the name of one folder.
    _pictures(folder / r"C:\Users\dome\datasets\landscape_img_folder", 1, 4319, (640, 480))


def mnist(folder: Path) -> None:
    (raw := folder / "data/MNIST/raw").mkdir(parents=True)
    random = np.random.default_rng(0)
    for part, count in (("train", 60000), ("t10k", 10000)):
        for name, shape, limit in (("images-idx3", (count, 28, 28), 256), ("labels-idx1", (count,), 10)):
            header = np.array([0x800 + len(shape), *shape], ">i4").tobytes()
            (raw / f"{part}-{name}-ubyte").write_bytes(header + random.integers(0, limit, shape, np.uint8).tobytes())


def characters(folder: Path) -> None:
    (data := folder / "data/shakespeare_char").mkdir(parents=True)
    _, text = np.unique(np.frombuffer(" ".join(_prose(200_000)).encode(), np.uint8), return_inverse=True)
    for name, part in zip(("train", "val"), np.split(text, [len(text) * 9 // 10]), strict=True):
        part.astype(np.uint16).tofile(data / f"{name}.bin")
    (data / "meta.pkl").write_bytes(pickle.dumps({"vocab_size": 65}))


def molecules(folder: Path) -> None:
    """As NCI1: 4,110 graphs of about 30 atoms, of 37 kinds."""
    (raw := folder.parent / "data/TU/NCI1/raw").mkdir(parents=True)
    random = np.random.default_rng(0)
    sizes = random.integers(10, 51, 4110)
    graph = np.repeat(np.arange(1, len(sizes) + 1), sizes)
    atom = np.flatnonzero(graph[:-1] == graph[1:]) + 1
    tables = {
        "A": np.concatenate([np.c_[atom, atom + 1], np.c_[atom + 1, atom]]),
        "graph_indicator": graph,
        "graph_labels": random.integers(0, 2, len(sizes)),
        "node_labels": random.integers(0, 37, len(graph)),
    }
    for name, table in tables.items():
        np.savetxt(raw / f"NCI1_{name}.txt", table, fmt="%d", delimiter=",")


def instructions(folder: Path) -> None:
    """Examples about as long as Alpaca's, and a random OPT-125m."""
    random, words = np.random.default_rng(0), iter(_prose(1_000_000))

    def text(longest: int) -> str:
        return " ".join(next(words) for _ in range(random.integers(4, longest)))

    rows = [json.dumps({"instruction": text(30), "output": text(260)}) for _ in range(3216)]
    (folder / "alpaca").mkdir()
    (folder / "alpaca/train.jsonl").write_text("\n".join(rows))
    _opt(folder / "opt-125m")


def _opt(folder: Path) -> None:
    """Written without Transformers, which takes seconds to import. Its defaults for OPT are those of this size."""
    from safetensors.numpy import save_file
    from tokenizers import Tokenizer, models, pre_tokenizers

    folder.mkdir()
    (folder / "config.json").write_text(json.dumps({"model_type": "opt"}))
    special = {"unk_token": "<unk>", "pad_token": "<pad>", "eos_token": "</s>"}
    numbers = {word: number for number, word in enumerate([*special.values(), *_vocabulary()])}
    tokenizer = Tokenizer(models.WordLevel(numbers, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast", **special}))

    layer: dict[str, tuple[int, ...]] = {f"self_attn.{name}_proj": (768, 768) for name in ("q", "k", "v", "out")}
    layer |= {"fc1": (3072, 768), "fc2": (768, 3072), "self_attn_layer_norm": (768,), "final_layer_norm": (768,)}
    shapes = {f"layers.{number}.{name}": shape for number in range(12) for name, shape in layer.items()}
    shapes |= {"final_layer_norm": (768,), "embed_tokens": (50272, 768), "embed_positions": (2050, 768)}
    noise = np.random.default_rng(0).normal(0, 0.02, 1_000_003).astype(np.half)
    weights = {}
    for name, shape in shapes.items():
        weights[f"model.decoder.{name}.weight"] = np.ones(shape, np.half) if "norm" in name else np.resize(noise, shape)
        if "embed" not in name:
            weights[f"model.decoder.{name}.bias"] = np.zeros(shape[0], np.half)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
