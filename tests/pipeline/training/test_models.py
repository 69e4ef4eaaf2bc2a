import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from lightning.fabric import Fabric
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import Whitespace
from transformers import AutoConfig, AutoModelForSeq2SeqLM, PreTrainedTokenizerFast

from pipeline.errors import UserError
from pipeline.training.checkpoints import Checkpoint
from pipeline.training.data import Padded
from pipeline.training.inference import load_model
from pipeline.training.models import build_model
from pipeline.training.models.base import encode_text
from pipeline.training.models.grammo import JointModality
from pipeline.training.models.text import new_text_model, random_text_model, saved_text_model
from pipeline.training.optimization import accumulate_gradients, rate_factor
from pipeline.training.settings import TrainSettings
from tests.support.dataset import make_features
from tests.support.models import make_articles, make_collator, make_model, make_tokenizer
from tests.support.training import evaluate, train

VARIANTS = [
    "mlask",
    "mms-masked-video",
    "grammo",
    "grammo-concat",
    "grammo-cross-attention",
    "grammo-video-only",
    "retrieval-scratch",
]
T5_SHAPE = {"d_model": 32, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 4}
BART_SHAPE = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "pad_token_id": 0}


@pytest.mark.parametrize("preset", VARIANTS)
@torch.no_grad()
def test_a_sample_is_predicted_the_same_alone_and_in_a_batch(preset):
    collate = replace(make_collator(preset, beams=3, max_target_tokens=6), epoch=None)
    model, articles = make_model(collate), make_articles(4)
    (batch,) = collate(articles)
    assert not batch.source.mask.all() and not batch.clips.mask.all()
    together = {p.key: p for p in model.predict(batch, collate.tokenizer)}
    for article in articles:
        (alone,) = model.predict(collate([article])[0], collate.tokenizer)
        assert alone.text == together[article.key].text
        for field in ("frame_scores", "embeddings"):
            if (expected := getattr(alone, field)) is not None:
                assert np.allclose(getattr(together[article.key], field), expected, atol=1e-4)


@torch.no_grad()
def test_beams_find_what_plain_transformers_does():
    collate = replace(make_collator("mlask-text-only", beams=3, max_target_tokens=8), epoch=None)
    model, (batch,) = make_model(collate), collate(make_articles(4))
    tokens, mask = batch.source
    plain = model.text.generate(tokens, attention_mask=mask, num_beams=3, max_new_tokens=8)
    expected = collate.tokenizer.batch_decode(plain, skip_special_tokens=True)
    texts = [prediction.text for prediction in model.predict(batch, collate.tokenizer)]
    assert texts == list(map(str.strip, expected))
    assert len(set(texts)) > 1


@pytest.mark.parametrize("preset", VARIANTS[:-1])
def test_the_gradient_does_not_depend_on_how_a_step_is_cut(preset):
    results = []
    for batch_tokens in (1, 1000):
        collate = make_collator(preset, batch_tokens=batch_tokens)
        model = make_model(collate)
        losses = accumulate_gradients(Fabric(accelerator="cpu"), model, collate(make_articles(4)))
        results.append((losses, [parameter.grad for parameter in model.parameters()]))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("preset", ["mlask", "grammo"])
def test_the_order_of_clips_matters(preset):
    collate = make_collator(preset)
    model, (batch,) = make_model(collate), collate(make_articles(1))
    backwards = batch._replace(clips=Padded(batch.clips.values.flip(1), batch.clips.mask))
    assert abs(model(batch)["text"] - model(backwards)["text"]) > 1e-4


@pytest.mark.parametrize("preset", ["mlask", "grammo-cross-attention"])
def test_fusion_at_first_passes_the_text_on_unchanged(preset):
    collate = make_collator(preset)
    text, (batch,) = make_model(collate).text, collate(make_articles(2))
    model = build_model(text, collate.features, collate.settings).eval()
    expected = encode_text(text.get_encoder(), batch.source)
    torch.testing.assert_close(model.encode(batch).memory, expected)


def test_the_most_attended_clip_is_dropped_and_the_least_is_kept_whole():
    torch.manual_seed(0)
    layer = JointModality(8, TrainSettings(heads=2)).eval()
    text, video = (Padded(torch.randn(1, n, 8), torch.ones(1, n, dtype=bool)) for n in (7, 5))
    attention = layer.attention(text.values, video.values, video.values)[1].sum(1)[0]
    specific = layer(text, video)[1].values[0]
    assert not specific[attention.argmax()].any()
    torch.testing.assert_close(specific[attention.argmin()], video.values[0, attention.argmin()])


def test_the_new_layers_have_the_size_of_the_authors():
    widths = {"clip.r2plus1d": 512, "clip.s3d_howto100m": 512, "frame.b5": 2048, "frame.vit": 768}
    with torch.device("meta"):
        text = AutoModelForSeq2SeqLM.from_config(AutoConfig.for_model("mt5"))
        model = build_model(text, make_features(widths), TrainSettings())
    assert sum(p.numel() for p in model.parameters()) - text.num_parameters() == 22_987_264


@pytest.mark.parametrize(
    ("step", "steps_per_epoch", "factor"),
    [(4000, 1129, 0.5), (8000, 1129, 1), (32_000, 1129, 0.5), (75, 10, 1)],
)
def test_the_schedule_is_the_papers_and_shrinks_for_a_small_set(step, steps_per_epoch, factor):
    assert rate_factor(step, steps_per_epoch, TrainSettings()) == pytest.approx(factor)


@pytest.mark.parametrize(
    ("family", "shape"),
    [("mt5", T5_SHAPE), ("t5", T5_SHAPE | {"tie_word_embeddings": False}), ("bart", BART_SHAPE)],
)
def test_a_frozen_text_model_comes_back_from_the_run_as_it_was(data, family, shape):
    tokenizer = make_tokenizer()
    config = AutoConfig.for_model(
        family, vocab_size=len(tokenizer), decoder_start_token_id=0, eos_token_id=1, **shape
    )
    original = AutoModelForSeq2SeqLM.from_config(config).eval()
    if family != "bart":  # As in the published mT5 and T5 1.1.
        original.lm_head.weight = torch.nn.Parameter(torch.randn_like(original.shared.weight))
    for part in (original, tokenizer):
        part.save_pretrained(data / "model")

    run = train(data, text_model=str(data / "model"), epochs=1, freeze_epochs=1).run
    (data / "model").rename(data / "gone")

    inputs = {"input_ids": torch.tensor([[5, 6, 1]]), "labels": torch.tensor([[7, 1]])}
    loaded = load_model(run, Checkpoint(run.best))[0].eval().text
    torch.testing.assert_close(loaded(**inputs).logits, original(**inputs).logits)
    assert (loaded.lm_head.weight is loaded.get_input_embeddings().weight) == (family == "bart")
    assert evaluate(data).rows[-1].name == run.name


@pytest.mark.parametrize("family", ["t5", "mt5"])
def test_a_random_text_model_starts_near_a_uniform_guess(family):
    config = AutoConfig.for_model(family, vocab_size=500, decoder_start_token_id=0, **T5_SHAPE)
    tokens = torch.arange(2, 50)[None]
    assert random_text_model(config)(tokens, labels=tokens).loss < np.log(500) + 2


@pytest.mark.parametrize(("text", "warns"), [("fox fox", False), ("fox kůň", True)])
def test_a_tokenizer_that_lacks_the_language_is_pointed_out(tmp_path, caplog, text, warns):
    words = Tokenizer(WordLevel({"?": 0, "fox": 1}, unk_token="?"))
    words.pre_tokenizer = Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=words, unk_token="?").save_pretrained(tmp_path)
    AutoConfig.for_model("t5", vocab_size=2, **T5_SHAPE).save_pretrained(tmp_path)
    new_text_model(TrainSettings(text_model=str(tmp_path), text_weights="random"), [text])
    assert ("has no token for 50% of these texts" in caplog.text) == warns


def test_code_in_a_run_s_folder_is_never_run(tmp_path, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda _: "y")
    (tmp_path / "own.py").write_text("raise AssertionError")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match=r"Cannot load .* Restore it"):
        saved_text_model(tmp_path)


def test_text_model_saved_before_torch_1_6_is_loaded(tmp_path):
    model, tokenizer = new_text_model(TrainSettings(preset="tiny"), ["some text"])
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    settings = TrainSettings(text_model=str(tmp_path))
    expected = new_text_model(settings, [])[0].state_dict()
    (tmp_path / "model.safetensors").unlink()
    path = tmp_path / "pytorch_model.bin"
    torch.save(model.state_dict(), path, _use_new_zipfile_serialization=False)
    torch.testing.assert_close(new_text_model(settings, [])[0].state_dict(), expected)

    torch.save({"weight": range(3)}, path, _use_new_zipfile_serialization=False)
    with pytest.raises(UserError, match="only tensors are allowed"):
        new_text_model(settings, [])
