import json

import numpy as np
import pytest
from PIL import Image

from crawlers.errors import CrawlError
from pipeline.config import Config, ExtractSettings
from pipeline.errors import UserError
from pipeline.featurizer import Featurizer
from pipeline.stages.predict import predict
from shards import Sample
from tests.support.dataset import make_dataset, make_sample
from tests.support.media import cut_frame, make_video
from tests.support.site import LocalSite
from tests.support.training import run_command, train

SUMMARY = "the bridge opens"
COVER_SECOND = 2
NETWORK = "timm:test_resnet"
NO_DELAY = Config(crawl={"delay_s": 0})


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "clip.mp4"
    return make_video(path, seconds=3, options=("-vf", "hue=h=120*t"))


@pytest.fixture(scope="module")
def trained(tmp_path_factory, video):
    """A DATA folder whose model has learnt one summary, and one cover of `video`."""
    data = tmp_path_factory.mktemp("data")
    settings = ExtractSettings(clip=(), frame=(NETWORK,), weights={NETWORK: "untrained"})
    with Featurizer(settings, "cpu") as featurizer:
        features, (frames,) = featurizer.features, featurizer.video(video).arrays.values()
    arrays = {f"frame.{NETWORK}": frames, f"cover.{NETWORK}": frames[COVER_SECOND]}

    def sample(number):
        return Sample(make_sample(number, abstract=SUMMARY).metadata, None, arrays)

    make_dataset(data / "dataset", (8, 1, 1), sample=sample, features=features)
    train(data, clip=[], labels="max", epochs=30, validate_every=30)
    return data


@pytest.mark.slow
def test_a_video_with_its_text_gives_a_summary_and_that_frame(trained, video, tmp_path):
    (tmp_path / "article.txt").write_text("News from Brno.")
    options = ["--text-file", tmp_path / "article.txt", "--out", tmp_path / "out/cover.jpg"]
    result = json.loads(run_command("predict", video, *options, "--data", trained, "--json"))
    assert (result["text"], result["frame"]) == (SUMMARY, COVER_SECOND)

    cover = np.array(Image.open(result["cover"]).resize((160, 90)), float)
    frames = [np.array(Image.open(cut_frame(video, s, tmp_path / "cut.jpg"))) for s in range(3)]
    assert np.argmin([np.abs(cover - frame).mean() for frame in frames]) == COVER_SECOND


@pytest.mark.slow
def test_its_own_cover_is_replaced(trained, video, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        assert predict(trained, Config(), str(video), text="News.").cover.name == "cover.jpg"


@pytest.mark.slow
def test_an_address_is_fetched_under_the_rules_of_a_crawl(trained, video, tmp_path):
    with LocalSite() as site:
        url = site.publish("/news/bridge", video=video.read_bytes())
        result = predict(trained, NO_DELAY, url, cover=tmp_path / "cover.jpg")
        assert Image.open(result.cover).format == "JPEG"

        closed = site.publish("/news/closed", video=b"", head='<meta name="robots" content="noai">')
        with pytest.raises(CrawlError, match="noai"):
            predict(trained, NO_DELAY, closed)
        with pytest.raises(CrawlError, match="no_video"):
            predict(trained, NO_DELAY, site.url)


def test_a_text_only_model_writes_no_cover(data, video):
    train(data, "mlask-text-only+tiny", epochs=1)
    result = predict(data, Config(), str(video), text="News.", cover=data / "cover.jpg")
    assert result.cover is None
    assert not (data / "cover.jpg").exists()


def test_a_mistake_is_named_and_costs_no_file(data, video, monkeypatch):
    train(data, epochs=1)
    monkeypatch.chdir(data)
    with pytest.raises(UserError, match="--text is not UTF-8"):
        run_command("predict", video, "--text", "caf\udce9", "--data", data)
    with pytest.raises(UserError, match="is the video"):
        predict(data, Config(), str(video), text="News.", cover=video)
    with pytest.raises(UserError, match="--text or --text-file"):
        predict(data, Config(), str(video))
    with pytest.raises(UserError, match="neither a file nor"):
        predict(data, Config(), "nothing.mp4", text="News.")
    cut_frame(video, 0, data / "cover.jpg")
    with pytest.raises(UserError, match=r"cover\.jpg exists"):
        predict(data, Config(), str(video), text="News.")


def test_features_from_other_weights_are_refused(data, video):
    train(data, clip=["s3d"], frame=[], epochs=1)
    config = Config(extract={"weights": {"s3d": "untrained"}})
    with pytest.raises(UserError, match=r"clip\.s3d is 1024 wide .* untrained, not 8 wide"):
        predict(data, config, str(video), text="News.")
