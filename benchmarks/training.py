"""Training, scoring and predicting.

Articles have the lengths of the MLASK paper's table 1, in made-up words of about two tokens, and
the model is MLASK on t5-small. A training step goes forwards and backwards, without the optimiser's
update. The authors' recipe takes the articles two at a time in any order, padded to the longer.
`evaluate` and `predict` use 4 beams and up to 64 tokens. Their floor is a process that only loads
t5-small with Transformers, plus the model on ready batches, plus for `predict` the extraction of
the video's features (S3D and ViT-B/32).
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from lightning.fabric import Fabric
from transformers import AutoTokenizer

from benchmarks import plain_training
from benchmarks.bench import Bench
from benchmarks.measuring import Cost, time_call, time_newsreel, time_python
from benchmarks.mlask_shaped import WIDTHS, make_samples, make_text
from benchmarks.table import Floor, Peer, Row
from pipeline.config import ExtractSettings
from pipeline.featurizer import Featurizer
from pipeline.training.checkpoints import Checkpoint
from pipeline.training.corpus import Article, MemoryCorpus, open_split
from pipeline.training.data import Batch, Collator, plan_steps
from pipeline.training.extractive import oracle, split_sentences
from pipeline.training.features import Features
from pipeline.training.inference import load_model
from pipeline.training.loader import load_steps
from pipeline.training.metrics.text import rouge_l, tokenize
from pipeline.training.optimization import accumulate_gradients
from pipeline.training.prediction import Prediction
from pipeline.training.ranks import launch
from pipeline.training.runs import Run
from pipeline.training.scoring import Scorer
from pipeline.training.settings import TrainSettings
from pipeline.training.start import start_run
from shards import Dataset
from tests.support.dataset import make_features, write_dataset
from tests.support.media import make_video

SCORED_ARTICLES = 10
AUTHORS_BATCH = 2
TEXT_MODEL = "google-t5/t5-small"
SETTINGS = TrainSettings(text_model=TEXT_MODEL, max_target_tokens=64, devices=1)
LOAD_TEXT_MODEL = f"""
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, logging
logging.disable_progress_bar()
for part in (AutoModelForSeq2SeqLM, AutoTokenizer):
    part.from_pretrained("{TEXT_MODEL}", local_files_only=True)
"""
EXTRACTORS = {"clip": ["s3d"], "frame": ["vit_b32"], "weights": {"s3d": "untrained"}}


def rows(bench: Bench) -> Iterator[Row]:
    yield from (stepping(bench, count) for count in (1, 10))
    yield from (loading(bench, count) for count in (100, 1000))
    yield from (scoring(words) for words in (200, 2000))
    yield from (choosing(words) for words in (200, 2000))
    start_s = time_python("-c", LOAD_TEXT_MODEL).seconds
    yield from (evaluating(bench, count, start_s) for count in (1, 10))
    yield from (predicting(bench, seconds, start_s) for seconds in (2, 20))


def stepping(bench: Bench, count: int) -> Row:
    run, articles = _add_run(bench.folder / f"step-{count}", count, make_features(WIDTHS))
    model, tokenizer = load_model(run, Checkpoint(run.best))
    collate = Collator(tokenizer, run.record.features, SETTINGS)
    collate = collate.for_training(0, torch.device(bench.device))
    pairs = [articles[start:][:AUTHORS_BATCH] for start in range(0, count, AUTHORS_BATCH)]

    def step(passes: list[Batch], fabric: Fabric) -> Cost:
        model.to(fabric.device).train().zero_grad()
        return time_call(partial(accumulate_gradients, fabric, model, passes))

    launch(
        partial(step, collate([replace(articles[0], source="Warm up.")])), bench.device, SETTINGS
    )
    ours = launch(partial(step, collate(articles)), bench.device, SETTINGS)
    for part in (model.text, model.text.get_encoder(), model.text.get_decoder()):
        part.set_attn_implementation("eager")
    in_float32 = Fabric(accelerator=bench.device, devices=1)
    peer = Peer("the authors' recipe", step(list(map(collate.batch, pairs)), in_float32))
    return Row("A training step", count, "in a batch", ours, peer)


def loading(bench: Bench, count: int) -> Row:
    root, features = bench.folder / f"loader-{count}", make_features(WIDTHS)
    manifest = write_dataset(
        root, {"train": list(make_samples(count))}, features=features, per_shard=100
    )
    settings, tokenizer = TrainSettings(), AutoTokenizer.from_pretrained(TEXT_MODEL)
    fabric, collate = Fabric(accelerator="cpu"), Collator(tokenizer, features, settings, epoch=0)

    def ours() -> None:
        corpus, rng = open_split(Dataset(root), "train", settings), np.random.default_rng(0)
        plan = plan_steps(corpus.lengths, settings.batch_size, rng, bucket=True)
        deque(load_steps(fabric, corpus, plan, collate, "Loading"), 0)

    def theirs() -> None:
        shards = [str(root / shard.path) for shard in manifest.shards]
        deque(plain_training.batches(shards, tokenizer, settings.batch_size), 0)

    peer = Peer("webdataset", time_call(theirs, repeat=2))
    return Row(
        "The loader, from shards to batches", count, "samples", time_call(ours, repeat=2), peer
    )


def _articles(words: int) -> list[Article]:
    rng = np.random.default_rng(words)
    return [
        Article(str(number), make_text(words, rng), make_text(33, rng))
        for number in range(SCORED_ARTICLES)
    ]


def scoring(words: int) -> Row:
    articles = _articles(words)
    scorer = Scorer(MemoryCorpus(articles), "mlask", [])
    ours = partial(scorer.measure, [Prediction(each.key, each.source) for each in articles])
    theirs = partial(plain_training.rouge, [(each.target, each.source) for each in articles])
    peer = Peer("rouge-score", time_call(theirs, repeat=3))
    job = f"ROUGE-1, 2 and L of {SCORED_ARTICLES} articles"
    return Row(job, words, "words each", time_call(ours, repeat=3), peer)


def choosing(words: int) -> Row:
    texts = [(split_sentences(each.source), each.target) for each in _articles(words)]

    def measure(choose: partial[list[str]]) -> tuple[Cost, float]:
        pairs = ((abstract, " ".join(choose(text, abstract))) for text, abstract in texts)
        scores = [rouge_l(*(tokenize(text, "uncapped") for text in pair)).f for pair in pairs]
        return time_call(lambda: [choose(*text) for text in texts], repeat=3), 100 * fmean(scores)

    ours, best = measure(partial(oracle, count=3, mode="uncapped"))
    theirs, greedy = measure(partial(plain_training.greedy_oracle, count=3))
    peer, note = (
        Peer("greedy, with rouge-score", theirs),
        f"ROUGE-L {best:.1f} against {greedy:.1f}",
    )
    return Row(f"Oracle of {SCORED_ARTICLES} articles", words, "words each", ours, peer, note)


def evaluating(bench: Bench, count: int, start_s: float) -> Row:
    data = bench.folder / f"evaluate-{count}"
    run, articles = _add_run(data, count, make_features(WIDTHS))
    ours = time_newsreel("evaluate", "--data", data, "--device", bench.device)
    floor = Cost(start_s + launch(partial(_model_s, run, articles), bench.device, SETTINGS))
    return Row("`evaluate`", count, "in the split", ours, Floor("loading and the model", floor))


def predicting(bench: Bench, seconds: int, start_s: float) -> Row:
    data = bench.folder / f"predict-{seconds}"
    video = make_video(bench.folder / f"{seconds}.mp4", seconds=seconds, size="1280x720")
    with Featurizer(ExtractSettings(**EXTRACTORS), bench.device) as featurizer:
        run, [article] = _add_run(data, 1, featurizer.features)
        featurizer.video(make_video(data / "warm-up.mp4"))  # Compiles the networks, once ever.
        floor_s = start_s + time_call(partial(featurizer.video, video)).seconds
        articles = [replace(article, arrays=featurizer.video(video).arrays)]
    floor_s += launch(partial(_model_s, run, articles), bench.device, SETTINGS)
    options = ("--text", article.source, "--out", data / "cover.jpg", "--device", bench.device)
    ours = time_newsreel("predict", video, *options, "--data", data)
    floor = Floor("loading and the networks", Cost(floor_s))
    return Row("`predict`", seconds, "s of video", ours, floor)


def _add_run(data: Path, count: int, features: Features) -> tuple[Run, list[Article]]:
    """A run at step 0, which writes what t5-small does, and its test split."""
    samples = list(make_samples(count, {name: each.dim for name, each in features.items()}))
    run = start_run(
        data / "runs",
        SETTINGS,
        manifest=write_dataset(data / "dataset", {"test": samples}, features=features),
        features=features,
        corpus=MemoryCorpus([]),
        grafts={},
        inputs={},
    )
    run.last.rename(run.best)
    corpus = open_split(Dataset(data / "dataset"), "test", SETTINGS)
    return run, list(map(corpus.read, corpus.lengths))


@torch.no_grad()
def _model_s(run: Run, articles: list[Article], fabric: Fabric) -> float:
    model, tokenizer = load_model(run, Checkpoint(run.best))
    batches = fabric.to_device(Collator(tokenizer, run.record.features, SETTINGS)(articles))
    model.to(fabric.device).eval()
    with fabric.autocast():
        return time_call(lambda: [model.predict(batch, tokenizer) for batch in batches]).seconds
