"""The predict stage: a summary or headline, and a cover, for a video that is in no dataset."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from numpy.typing import NDArray

from crawlers.addresses import page_address
from pipeline.config import Config, ExtractSettings
from pipeline.errors import UserError
from pipeline.featurizer import Featurizer
from pipeline.media.decode import read_frame
from pipeline.media.pictures import encode_jpeg
from pipeline.stages.output_paths import check_output_path
from pipeline.training.corpus import Article, MemoryCorpus
from pipeline.training.features import names_of
from pipeline.training.prediction import Prediction
from pipeline.training.runs import Run, find_run
from shards.atomic import write_atomically

DEFAULT_COVER = Path("cover.jpg")
_SIGNATURE = b"Chosen by newsreel predict"


@dataclass(frozen=True, slots=True)
class Predicted:
    run: str
    text: str
    frame: int | None = None  # The cover's second in the video.
    cover: Path | None = None

    def __str__(self) -> str:
        if self.cover is None:
            return self.text
        return f"{self.text}\n\nThe cover, from second {self.frame}, is in {self.cover}."


def predict(
    data: Path,
    config: Config,
    video_or_url: str,
    *,
    text: str | None = None,
    cover: Path | None = None,
    run_name: str | None = None,
    device: str = "auto",
    config_file: Path | None = None,
    text_file: Path | None = None,
) -> Predicted:
    """`text` is the article's body or the transcript, whichever the model reads.

    `config_file` and `text_file` are where `config` and `text` came from; `cover` may be neither.
    """
    inputs = {"the video": Path(video_or_url), "the --text-file": text_file}
    check_cover = partial(
        check_output_path, option="--out", data=data, config_file=config_file, inputs=inputs
    )
    if cover:
        check_cover(cover)
    run = find_run(data / "runs", run_name)
    settings = run.record.settings
    if settings.task == "retrieval":
        raise UserError(f"{run.name} only matches videos to titles. Name another with --run.")
    if cover is None and names_of("frame", run.record.features):
        check_cover(DEFAULT_COVER)
        _check_default_cover()
    cover = cover or DEFAULT_COVER

    with TemporaryDirectory(prefix="newsreel-") as folder:
        video = Path(video_or_url)
        if url := page_address(video_or_url):
            from pipeline.stages.fetch_article import fetch_article  # A file needs no Scrapy.

            page, video = fetch_article(url, config, Path(folder))
            text = text or (page.body if settings.source == "body" else None)
        elif not video.is_file():
            raise UserError(f"{video_or_url} is neither a file nor an http(s) address.")
        if settings.reads_source and settings.source == "body" and not (text or "").strip():
            raise UserError(f"{run.name} reads an article. Give it with --text or --text-file.")

        transcribe = settings.reads_source and text is None
        if not (run.record.features or transcribe):
            return Predicted(run.name, _ask(run, text, {}, config, device).text or "")

        wanted = _extraction(run, config.extract, transcribe=transcribe)
        with Featurizer(wanted, device, Path(folder), calibration=data / "calibration") as maker:
            # Each network verifies its precision on this video, so any precision is accepted.
            run.require_features(
                {
                    name: maker.features[name].model_copy(update={"precision": trained.precision})
                    for name, trained in run.record.features.items()
                }
            )
            made = maker.video(video)
        prediction = _ask(run, made.transcript or text, made.arrays, config, device)
        if prediction.frame is None:
            return Predicted(run.name, prediction.text or "")
        picture = read_frame(made.video, prediction.frame)
        picture.info["comment"] = _SIGNATURE
        write_atomically(cover, encode_jpeg(picture))
    return Predicted(run.name, prediction.text or "", prediction.frame, cover)


def _check_default_cover() -> None:
    """A file that the user did not name is replaced only if `predict` wrote it."""
    if DEFAULT_COVER.exists() and _SIGNATURE not in DEFAULT_COVER.read_bytes():
        raise UserError(f"{DEFAULT_COVER} exists. Move it, or say where to write with --out.")


def _extraction(run: Run, remembered: ExtractSettings, *, transcribe: bool) -> ExtractSettings:
    """Only the extractors that the run reads, with the weights that DATA remembers."""
    features = run.record.features
    # Untrained weights are seeded, so they can be rebuilt where there is no ledger to ask.
    untrained = {name.partition(".")[2]: "untrained" for name in run.untrained_features}
    return remembered.model_copy(
        update={
            "clip": tuple(names_of("clip", features)),
            "frame": tuple(names_of("frame", features)),
            "weights": remembered.weights | untrained,
            "transcript": transcribe,
        }
    )


def _ask(
    run: Run, text: str | None, arrays: Mapping[str, NDArray[Any]], config: Config, device: str
) -> Prediction:
    from pipeline.training.inference import predict_with

    corpus = MemoryCorpus([Article("article", text or "", "", arrays)])
    alone = config.train.model_copy(update={"devices": 1, "workers": 0})
    return predict_with(run, corpus, alone, device)[0]
