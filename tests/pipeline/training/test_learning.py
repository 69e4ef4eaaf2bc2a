"""That fusion learns, which a falling loss does not show. See tests/support/dataset.py."""

import pytest

from tests.support.dataset import make_dataset
from tests.support.training import evaluate, train

SETTINGS = {"epochs": 8, "validate_every": 8, "max_target_tokens": 6}
ONE_WORD_GUESSED = 85  # Two words of three, and the third by luck, give a ROUGE-L of 72 to 75.


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learning")
    make_dataset(folder / "dataset", (256, 8, 64), per_shard=256)
    return folder


def scores_of(data, *presets):
    runs = [train(data, f"{preset}+tiny", **SETTINGS).run.name for preset in presets]
    rows = evaluate(data, runs=runs).rows
    return {row.name.partition("+")[0]: row.scores for row in rows}


def test_mlask_takes_the_fact_from_the_video_and_the_cover_from_the_text(data):
    scores = scores_of(data, "mlask", "mms-masked-video")
    assert scores["mlask"]["ROUGE-L"].low > 95
    assert scores["mms-masked-video"]["ROUGE-L"].high < ONE_WORD_GUESSED
    assert scores["mlask"]["CosSim"].low > 0.85
    assert scores["RandomV"]["CosSim"].high < 0.5


@pytest.mark.parametrize(
    "ablation", ["grammo-text-only", pytest.param("grammo-video-only", marks=pytest.mark.slow)]
)
def test_grammo_needs_both_the_video_and_the_transcript(data, ablation):
    scores = scores_of(data, "grammo", ablation)
    assert scores["grammo"]["ROUGE-L"].low > 95
    assert scores[ablation]["ROUGE-L"].high < ONE_WORD_GUESSED


def test_matching_finds_the_video_of_a_title(data):
    scores = scores_of(data, "video-pretraining")
    assert scores["video-pretraining"]["T2V R@10"].low > 2 * scores["Random"]["T2V R@10"].high
