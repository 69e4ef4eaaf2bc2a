"""Generated datasets in which only a model that fuses text and video can do well.

The text names a town and a scene. The clips alone show which animal it is. The summary names the
animal and the town, and the cover is the frame that shows the text's scene.
"""

from datetime import date, timedelta

import numpy as np

from shards import SPLITS, Feature, Metadata, Sample, publish, write_shard

ANIMALS = ("fox", "bear", "wolf", "lynx", "deer", "boar")
TOWNS = ("Brno", "Zlin", "Cheb", "Most")
SCENES = ("river", "bridge", "market", "school")
WIDTHS = {
    "clip.r2plus1d": 12,
    "clip.s3d": 8,
    "clip.i3d": 16,
    "frame.efficientnet_b4": 20,
    "frame.vit_b32": 12,
}
FIRST_DAY = date(2024, 1, 1)


def make_features(widths=WIDTHS, *, weights="sha256:generated", precision="fp32"):
    return {
        name: Feature(dim=dim, weights=weights, precision=precision) for name, dim in widths.items()
    }


def make_sample(number, *, widths=WIDTHS, seconds=None, **metadata):
    """Sample `number`, always the same; keywords replace fields of its metadata."""
    rng = np.random.default_rng(number)
    animal, town, scene = (rng.integers(len(kinds)) for kinds in (ANIMALS, TOWNS, SCENES))
    seconds = seconds or int(rng.integers(4, 9))
    shown = rng.permutation(np.arange(seconds) % len(SCENES))

    arrays = {}
    for name, width in widths.items():
        kind, extractor = name.split(".")
        looks = np.random.default_rng(width).standard_normal((len(ANIMALS), width))
        if kind == "clip":
            rows = looks[[animal] * (seconds * 25 // (16 if extractor == "i3d" else 32))]
        else:
            rows = looks[shown]
            arrays[f"cover.{extractor}"] = looks[scene].astype(np.float16)
        arrays[name] = (rows + 0.2 * rng.standard_normal(rows.shape)).astype(np.float16)

    text = f"News from {TOWNS[town]}. It was at the {SCENES[scene]}." + " We saw it." * (number % 3)
    summary = f"{ANIMALS[animal]} in {TOWNS[town]}"
    fields = {
        "key": f"sample{number:05}",
        "source_id": str(number),
        "published": f"{FIRST_DAY + timedelta(days=number)}T12:00:00+00:00",
        "title": summary,
        "abstract": summary,
        "body": text,
        "transcript": text,
        "duration_s": seconds,
        "best_frame": int((shown == scene).argmax()),
    }
    return Sample(Metadata(**fields | metadata), None, arrays)


def write_dataset(root, splits, *, features=None, per_shard=16, split_generation=0):
    """Publish lists of samples, by split, and return the manifest."""
    shards = {
        split: [
            write_shard(root, samples[start : start + per_shard])
            for start in range(0, len(samples), per_shard)
        ]
        for split, samples in splits.items()
    }
    return publish(root, features or make_features(), shards, split_generation=split_generation)


def make_dataset(root, sizes=(12, 3, 3), *, first=0, sample=make_sample, **options):
    """A dataset with this many samples in train, dev and test."""
    ends = first + np.cumsum(sizes)
    splits = {
        split: [sample(number) for number in range(end - size, end)]
        for split, size, end in zip(SPLITS, sizes, ends, strict=True)
    }
    return write_dataset(root, splits, **options)
