"""Where a text model comes from: the hub, a folder, or nowhere at all."""

import logging
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import tokenizers
import torch
import transformers
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer, PreTrainedModel
from transformers.initialization import no_init_weights
from transformers.utils import WEIGHTS_NAME
from transformers.utils.hub import cached_file

from extractors.networks.build import quiet_transformers
from extractors.state_dicts import read_state_dict
from pipeline.errors import UserError
from pipeline.training.settings import TrainSettings

TINY = "tiny"
TINY_VOCABULARY = 1024
CHECKED_TEXTS = 50
MAX_UNKNOWN_SHARE = 0.02

# Unless told this, Transformers offers to run the Python files in a model's folder.
_NO_CODE: dict[str, Any] = {"trust_remote_code": False}

log = logging.getLogger(__name__)


def new_text_model(settings: TrainSettings, texts: Iterable[str]) -> tuple[PreTrainedModel, Any]:
    """The model and tokenizer that the settings name. `texts` are some of what it will read."""
    quiet_transformers()
    name = settings.text_model
    if name == TINY:
        tokenizer = learn_tokenizer(texts, TINY_VOCABULARY)
        return random_text_model(_tiny_config(len(tokenizer))), tokenizer
    try:
        config = AutoConfig.from_pretrained(name, **_NO_CODE)
        _check_fits(config, settings)
        tokenizer = AutoTokenizer.from_pretrained(name, **_NO_CODE)
        _warn_of_unknown_tokens(name, tokenizer, texts)
        if settings.text_weights == "random":
            return random_text_model(config), tokenizer
        return _load_pretrained_model(name, config), tokenizer
    except (OSError, ValueError, UnpicklingError) as error:
        raise UserError(
            f"Cannot load the text model {name} ({_gist(error)}). Set "
            "train.text_model to a Hugging Face encoder-decoder that this machine can download, "
            "such as google-t5/t5-small for English, or to a folder that holds one."
        ) from error


def _load_pretrained_model(name: str, config: Any) -> PreTrainedModel:
    try:
        return AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32, **_NO_CODE)
    except UnpicklingError:  # Transformers cannot read a checkpoint from before torch 1.6.
        state = read_state_dict(Path(str(cached_file(name, WEIGHTS_NAME))))
    model_class: Any = transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING[type(config)]
    return model_class.from_pretrained(None, config=config, state_dict=state, dtype=torch.float32)


def random_text_model(config: Any) -> PreTrainedModel:
    model = AutoModelForSeq2SeqLM.from_config(config, dtype=torch.float32, **_NO_CODE)
    if config.model_type in ("mt5", "umt5") or not getattr(config, "scale_decoder_outputs", True):
        # These have an output layer of their own. Transformers ties it to the embeddings, whose
        # scale then starts the loss near 180, not 13.
        model.lm_head = torch.nn.Linear(config.d_model, config.vocab_size, bias=False)
    return model


def saved_text_model(folder: Path) -> tuple[PreTrainedModel, Any]:
    """A run's text model, with weights that are yet to be loaded, and its tokenizer."""
    quiet_transformers()
    try:
        config = AutoConfig.from_pretrained(folder, **_NO_CODE)
        with no_init_weights():
            model = AutoModelForSeq2SeqLM.from_config(config, **_NO_CODE)
        return model, AutoTokenizer.from_pretrained(folder, **_NO_CODE)
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot load {folder} ({_gist(error)}). Restore it, or delete {folder.parent} and "
            "train again."
        ) from error


def _gist(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:160]


def _check_fits(config: Any, settings: TrainSettings) -> None:
    if not config.is_encoder_decoder:
        raise UserError(f"train.text_model must be an encoder-decoder; {config.model_type} is not.")
    limit = getattr(config, "max_position_embeddings", None)
    for setting in ("max_source_tokens", "max_target_tokens"):
        if limit and getattr(settings, setting) > limit:
            raise UserError(
                f"{settings.text_model} takes {limit} tokens. Set train.{setting}={limit}."
            )


def _warn_of_unknown_tokens(name: str, tokenizer: Any, texts: Iterable[str]) -> None:
    tokens = [token for text in islice(texts, CHECKED_TEXTS) for token in tokenizer.encode(text)]
    if (unknown := tokens.count(tokenizer.unk_token_id)) > MAX_UNKNOWN_SHARE * len(tokens):
        log.warning(
            "%s has no token for %.0f%% of these texts, and can neither read nor write those "
            "parts. Set train.text_model to one for their language, such as google/mt5-small.",
            name,
            100 * unknown / len(tokens),
        )


def learn_tokenizer(texts: Iterable[str], size: int) -> Any:
    """Byte-level BPE, which has no unknown token in any language."""
    core = tokenizers.ByteLevelBPETokenizer(add_prefix_space=True)
    core.train_from_iterator(texts, size, special_tokens=["<pad>", "</s>"], show_progress=False)
    core.post_processor = tokenizers.processors.TemplateProcessing(
        single="$A </s>", special_tokens=[("</s>", 1)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(core.to_str()),
        pad_token="<pad>",
        eos_token="</s>",
    )


def _tiny_config(vocabulary: int) -> Any:
    shape = {"d_model": 64, "d_kv": 16, "d_ff": 128, "num_layers": 1, "num_heads": 4}
    return AutoConfig.for_model(
        "t5", vocab_size=vocabulary, dropout_rate=0.0, decoder_start_token_id=0, **shape
    )
