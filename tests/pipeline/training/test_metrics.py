import json
from itertools import combinations

import numpy as np
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st

from pipeline.training.extractive import oracle, split_sentences
from pipeline.training.metrics import text
from pipeline.training.metrics.cover import cover_scores
from pipeline.training.metrics.retrieval import recalls
from pipeline.training.scoring import Measure, estimate
from shards.labels import similarity_to_cover
from tests.support.shared import SHARED, needs_shared

words = st.lists(st.sampled_from("abcd"), min_size=1, max_size=12)


@needs_shared
@pytest.mark.parametrize("mode", ["reference", "uncapped"])
def test_rouge_matches_the_golden_values(mode):
    golden = json.loads((SHARED / "models/rouge_raw_golden.json").read_text())
    for pair in golden["pairs"]:
        expected = pair[mode]
        gold, system = text.tokenize(pair["gold"], mode), text.tokenize(pair["system"], mode)
        assert (gold, system) == (expected["gold_tokens"], expected["system_tokens"])
        scores = {
            "rouge1": text.rouge_n(gold, system, 1),
            "rouge2": text.rouge_n(gold, system, 2),
            "rougeL": text.rouge_l(gold, system),
        }
        for name, score in scores.items():
            assert score == pytest.approx([expected[name][part] for part in "prf"], abs=1e-9)


def test_the_reference_tokenizer_stops_after_sixteen_words():
    sentence = "slovo " * 16 + "konec."
    assert text.tokenize(sentence, "reference")[-1] == "konec."
    assert text.tokenize(sentence, "uncapped")[-2:] == ["konec", "."]


@pytest.mark.parametrize(
    ("sentence", "tokens"),
    [
        ("Řidič ČEKAL.", ["řidič", "čekal", "."]),
        ("95后滑雪！", ["95", "后", "滑", "雪", "！"]),
        ("सरकार ने बजट पारित किया।", ["सरकार", "ने", "बजट", "पारित", "किया", "।"]),
        ("新iPhone发布", ["新", "iphone", "发", "布"]),
    ],
)
def test_each_script_is_cut_into_its_own_units(sentence, tokens):
    assert text.tokenize(sentence, text.natural_mode([sentence])) == tokens


@given(words, words)
def test_rouge_l_agrees_with_the_textbook_table(gold, system):
    table = np.zeros((len(gold) + 1, len(system) + 1))
    for i, j in np.ndindex(len(gold), len(system)):
        table[i + 1, j + 1] = max(
            table[i, j] + (gold[i] == system[j]), table[i, j + 1], table[i + 1, j]
        )
    assert text.rouge_l(gold, system).recall == table[-1, -1] / len(gold)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_chinese_bleu_agrees_with_sacrebleu(order):
    golds = ["酒泉卫星发射中心举行婚礼", "爸爸给儿子制造惊喜", "小女孩送苹果"]
    systems = ["卫星发射中心的婚礼", "爸爸为儿子制造惊喜", ""]
    counts = [
        text.bleu_counts(text.tokenize(gold, "characters"), text.tokenize(system, "characters"))
        for gold, system in zip(golds, systems, strict=True)
    ]
    expected = sacrebleu.BLEU(tokenize="zh", max_ngram_order=order).corpus_score(systems, [golds])
    assert text.bleu(np.sum(counts, axis=0).tolist(), order) == pytest.approx(expected.score)


@pytest.mark.parametrize(
    ("gold", "system", "expected"),
    [
        ("the cat sat on the mat", "the cat sat on the mat", 1 - 0.5 / 6**3),
        ("the cat sat on the mat", "the cat was sat on the mat", 60 / 61 * (1 - 0.5 / 27)),
        ("vláda schválila rozpočet", "rozpočet schválila vláda", 0.5),
        ("vláda", "vlada", 0),
    ],
)
def test_meteor_rewards_matches_and_their_order(gold, system, expected):
    assert text.meteor(gold.split(), system.split()) == pytest.approx(expected)


def test_similarity_is_the_mean_of_cosines_and_survives_a_zero_row():
    arrays = {
        "frame.a": np.array([[3, 0], [0, 0], [-1, 0]]),
        "cover.a": np.array([1, 0]),
        "frame.b": np.array([[0, 9], [5, 0], [0, 1]]),
        "cover.b": np.array([2, 0]),
    }
    assert similarity_to_cover(arrays, ["a", "b"]).tolist() == [0.5, 0.5, -0.5]


def test_cover_metrics_follow_the_ranking():
    similarity = np.linspace(0, 1, 8, dtype=np.float32)
    perfect = {"CosSim": 1, "R@5": 1, "R@10": 1, "KC": 1, "PC": 1}
    backwards = {"CosSim": 0, "R@5": 0, "R@10": 1, "KC": -1, "PC": -1}
    assert cover_scores(similarity, similarity) == pytest.approx(perfect)
    assert cover_scores(-similarity, similarity) == pytest.approx(backwards)
    assert np.isnan(cover_scores(similarity[:1], similarity[:1])["KC"])


def test_a_collapsed_model_retrieves_nothing():
    distinct, collapsed = np.eye(20), np.ones((20, 4))
    assert all(hits.all() for hits in recalls(distinct, distinct).values())
    assert not any(hits.any() for hits in recalls(collapsed, collapsed).values())


def test_an_estimate_averages_seeds_and_has_the_textbook_interval():
    values = np.append(np.random.default_rng(0).standard_normal(400), np.nan)
    result = estimate([Measure(values), Measure(values + 2)])
    assert result.mean == pytest.approx(np.nanmean(values) + 1)
    assert result.high - result.low == pytest.approx(2 * 1.96 / 400**0.5, rel=0.1)
    assert result.undefined == 1


@pytest.mark.parametrize(
    "sentences",
    [
        ["Přijel 5. května.", "Řekl to J. Novák.", "„Nevím.“", "Odešel!"],
        ["Dr. Ames paid 3.5 million.", "Why?"],
        ["他说：“好。”", "我们走吧！"],
    ],
)
def test_sentences_are_split_where_they_end(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


@given(st.text('aB.!。”) \n"', max_size=30))
def test_splitting_loses_only_white_space(prose):
    assert "".join(" ".join(split_sentences(prose)).split()) == "".join(prose.split())


@pytest.mark.parametrize("run", [")", ".", ".)", " ", "A"])
def test_a_long_run_of_one_mark_is_no_sentence_end(run):
    assert len(split_sentences(f"So.{run * 200_000}x")) == 1


@given(st.lists(words.map(" ".join), max_size=6), words, st.integers(1, 3))
def test_the_oracle_is_the_first_of_the_best_choices(sentences, gold, count):
    choices = combinations(sentences, min(count, len(sentences)))
    best = max(choices, key=lambda chosen: text.rouge_l(gold, " ".join(chosen).split()).f)
    assert oracle(sentences, " ".join(gold), count, "uncapped") == list(best)


def test_the_oracle_copes_with_a_sentence_for_every_word():
    lines = [f"w{number}" for number in range(2000)]
    assert oracle(lines, "w7 w900 x w1999", 3, "uncapped") == ["w7", "w900", "w1999"]
