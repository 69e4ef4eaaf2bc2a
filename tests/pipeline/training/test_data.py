from dataclasses import replace
from datetime import date
from functools import partial
from itertools import chain

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning.fabric import Fabric

from pipeline.training.corpus import Article, open_split, outside_span, without_held_out
from pipeline.training.data import plan_steps, sample_spans
from pipeline.training.loader import load_steps
from pipeline.training.ranks import gather, launch
from pipeline.training.settings import TrainSettings
from shards import Dataset
from tests.support.dataset import make_sample, write_dataset
from tests.support.models import make_articles, make_collator


@given(st.lists(st.integers(0, 999), max_size=200), st.integers(1, 9), st.booleans())
def test_an_epoch_holds_every_sample_once(lengths, batch_size, bucket):
    by_key = {str(key): length for key, length in enumerate(lengths)}
    steps = plan_steps(by_key, batch_size, np.random.default_rng(0), bucket=bucket)
    assert sorted(key for step in steps for key in step) == sorted(by_key)
    assert len(steps) == -(-len(lengths) // batch_size)


def test_bucketing_leaves_little_padding():
    rng = np.random.default_rng(0)
    lengths = dict(enumerate(rng.lognormal(5.44, 0.6, 4096).clip(50, 900)))
    steps = plan_steps(lengths, 32, rng, bucket=True)
    padded = sum(len(step) * max(map(lengths.get, step)) for step in steps)
    assert padded < 1.1 * sum(lengths.values())


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("workers", [0, 1, 3])
def test_the_loader_delivers_every_sample_once(data, workers):
    collate = make_collator(workers=workers, batch_tokens=60)
    corpus = open_split(Dataset(data / "dataset"), "train", collate.settings)
    steps = plan_steps(corpus.lengths, 5, np.random.default_rng(0), bucket=True)
    shares = load_steps(Fabric(accelerator="cpu"), corpus, steps, collate, "Reading")
    batches = [batch for share in shares for batch in share]
    assert sorted(key for batch in batches for key in batch.keys) == sorted(corpus.lengths)
    assert max(batch.source.values.numel() for batch in batches) <= 60


def keys_by_workers(root, fabric):
    seen = {}
    for workers in (0, 1, 3):
        collate = make_collator(workers=workers)
        corpus = open_split(Dataset(root), "train", collate.settings)
        steps = plan_steps(corpus.lengths, 4, np.random.default_rng(0), bucket=True)
        shares = load_steps(fabric, corpus, steps, collate, "Reading")
        own = [key for share in shares for batch in share for key in batch.keys]
        seen[workers] = sorted(chain.from_iterable(gather(fabric, own)))
    return seen


@pytest.mark.slow
def test_two_ranks_deliver_every_sample_of_one_shard_once(tmp_path):
    samples = [make_sample(number) for number in range(9)]
    write_dataset(tmp_path, {"train": samples})
    seen = launch(partial(keys_by_workers, tmp_path), "cpu", TrainSettings(devices=2))
    assert seen == {workers: [each.metadata.key for each in samples] for workers in (0, 1, 3)}


@pytest.mark.parametrize(("device", "sizes"), [("cpu", [4, 4]), ("cuda", [8])])
def test_a_cpu_trains_in_smaller_passes(device, sizes):
    collate = make_collator("mlask-text-only").for_training(0, torch.device(device))
    assert [
        len(batch.keys) for batch in collate([Article("", "We saw it. " * 99, "")] * 8)
    ] == sizes


def test_a_huge_text_gives_the_tokens_of_its_start():
    collate = make_collator("mlask-text-only")
    short, huge = (collate([Article("", "We saw it. " * n, "")])[0] for n in (100, 1_000_000))
    assert torch.equal(short.source.values, huge.source.values)


@given(st.integers(1, 500), st.integers(1, 32))
def test_dynamic_sampling_takes_one_row_from_each_span(rows, count):
    for rng in (np.random.default_rng(0), None):
        chosen = sample_spans(rows, count, rng)
        assert len(chosen) == min(rows, count)
        assert (np.diff(chosen) > 0).all()
        assert np.abs(chosen - (np.arange(len(chosen)) + 0.5) * rows / len(chosen)).max() <= (
            rows / len(chosen) / 2 + 1
        )


@pytest.mark.parametrize(
    ("preset", "epochs", "varies"),
    [("grammo", (0, 1), True), ("grammo-no-dfs", (0, 1), False), ("grammo", (None, None), False)],
)
def test_sampled_clips_vary_only_in_training(preset, epochs, varies):
    collate, articles = make_collator(preset, video_tokens=4), make_articles(1, seconds=60)
    first, second = (replace(collate, epoch=epoch)(articles)[0].clips.values for epoch in epochs)
    assert torch.equal(first, second) != varies


def test_masked_video_keeps_nothing_of_the_clips_and_all_of_the_frames():
    articles = make_articles(1, seconds=60)
    (plain,), (masked,) = (
        make_collator("mms")(articles),
        make_collator("mms-masked-video")(articles),
    )
    both = torch.stack([plain.clips.values.flatten(), masked.clips.values.flatten()])
    assert abs(torch.corrcoef(both)[0, 1]) < 0.1
    assert torch.equal(plain.frames.values, masked.frames.values)


def test_the_max_label_marks_the_peak_of_the_smooth_one():
    smooth, peak = (
        make_collator(labels=labels)(make_articles(1))[0].labels.values[0]
        for labels in ("smooth", "max")
    )
    assert peak.tolist() == (smooth == smooth.max()).tolist()
    assert smooth.min() >= 0 and 0.9 < smooth.max() < 1


def test_clip_features_of_different_rates_are_joined_by_time():
    (article,) = make_articles(1, seconds=6)
    clips = make_collator(clip=["i3d", "s3d"])([article])[0].clips.values[0].numpy()
    expected = np.hstack([article.arrays["clip.i3d"][0:8:2], article.arrays["clip.s3d"]])
    assert np.array_equal(clips, expected)


def test_texts_dated_in_the_span_are_left_out(data):
    days = ["2023-12-31", "2024-01-01", "2024-01-18", "2024-01-19"]
    texts = [(date.fromisoformat(day), Article(day, "text", "summary")) for day in days]
    assert list(outside_span(texts, Dataset(data / "dataset")).lengths) == days[::3]


def test_duplicates_of_dev_and_test_are_left_out(tmp_path):
    own = {
        "train": [make_sample(0, title="Only in train")],
        "dev": [make_sample(1, title="Bridge opens!")],
        "test": [make_sample(2, title="A"), make_sample(3, title="B", url="https://a.example/3")],
    }
    other = [
        make_sample(0, title="Only in train"),
        make_sample(11, title="BRIDGE  opens"),
        make_sample(2, title="Retitled"),
        make_sample(13, title="Moved", url="https://a.example/3"),
    ]
    write_dataset(tmp_path / "own", own)
    write_dataset(tmp_path / "other", {"train": other})
    settings = TrainSettings(preset="video-pretraining")
    corpus = without_held_out(Dataset(tmp_path / "other"), Dataset(tmp_path / "own"), settings)
    assert list(corpus.lengths) == ["sample00000"]
