"""Transcribes speech with multilingual Whisper.

Whisper invents words for silence, noise and music, so it hears only what `voice` takes for speech.
"""

import logging
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from extractors.errors import ExtractorError
from extractors.networks.build import quiet_transformers
from extractors.voice import SAMPLE_RATE, Audio, VoiceFinder

DEFAULT_MODEL = "openai/whisper-small"

_FILES = ("*.json", "*.txt", "model.safetensors", "model-*.safetensors")
_WHISPER_CODES = {"nb": "no", "jv": "jw", "fil": "tl"}
_MAX_COMPRESSION = 2.4  # The Whisper paper's sign of a decoder that repeats itself (section 4.5).
_LOOP_BREAKING_NGRAM = 6

logger = logging.getLogger(__name__)


def fetch(model: str = DEFAULT_MODEL) -> Path:
    """The folder of a model, which is downloaded if `model` is a hub name. Loads nothing."""
    if (folder := Path(model).expanduser()).is_dir():
        return folder
    from huggingface_hub import snapshot_download

    with _blaming_the_setting(model):
        if model.startswith(("/", ".", "~")):
            raise FileNotFoundError("there is no such folder")
        return Path(snapshot_download(model, allow_patterns=list(_FILES)))


class Transcriber:
    """Decodes greedily, so equal audio gives equal text. Threads may share it, and take turns."""

    def __init__(self, model: str = DEFAULT_MODEL, device: str = "cpu") -> None:
        folder = fetch(model)

        import torch
        from transformers import WhisperForConditionalGeneration, WhisperProcessor

        quiet_transformers()
        # float32 on a GPU too: a half precision can change words, and no cosine would show it.
        with _blaming_the_setting(model):
            self._processor = WhisperProcessor.from_pretrained(
                folder, clean_up_tokenization_spaces=False
            )
            loaded: Any = WhisperForConditionalGeneration.from_pretrained(
                folder, dtype=torch.float32, use_safetensors=True, output_loading_info=True
            )
            network, report = loaded
            if report["missing_keys"]:  # transformers would fill them at random.
                raise ValueError("it lacks some of Whisper's weights")
            if not getattr(network.generation_config, "is_multilingual", False):
                raise ValueError("it is not multilingual")
        self._network = network.to(device)
        self._languages = {token.strip("<|>") for token in network.generation_config.lang_to_id}
        self._voice = VoiceFinder()
        self._turn = threading.Lock()

    def transcribe(self, audio: Audio, language: str | None = None) -> str:
        """What is said in mono 16 kHz `audio`, in [-1, 1] and of any length; "" if nothing is.

        Without a `language` that Whisper knows, such as "cs", it is detected for each passage.
        """
        if audio.ndim != 1 or audio.dtype.kind != "f":
            raise ValueError(f"audio must be mono floats, not {audio.dtype} of shape {audio.shape}")
        code = self._whisper_code(language) if language else None
        with self._turn:
            texts = [self._read(passage, code) for passage in self._voice.passages(audio)]
        return " ".join(filter(None, texts))

    def _whisper_code(self, language: str) -> str | None:
        primary = language.lower().replace("_", "-").partition("-")[0]
        if (code := _WHISPER_CODES.get(primary, primary)) in self._languages:
            return code
        logger.warning("Whisper does not know the language %s, so it detects one.", language)
        return None

    def _read(self, passage: Audio, language: str | None) -> str:
        text = self._decode(passage, language)
        # Whisper's own cure is to sample, which would make the text differ from run to run.
        return self._decode(passage, language, _LOOP_BREAKING_NGRAM) if _loops(text) else text

    def _decode(self, passage: Audio, language: str | None, no_repeat_ngram: int = 0) -> str:
        inputs = self._processor(
            passage, sampling_rate=SAMPLE_RATE, return_tensors="pt", return_attention_mask=True
        )
        tokens = self._network.generate(
            **inputs.to(self._network.device, self._network.dtype),
            task="transcribe",
            language=language,
            # With timestamps, a decoder that stops early goes on from where it had got to.
            return_timestamps=True,
            do_sample=False,
            num_beams=1,
            no_repeat_ngram_size=no_repeat_ngram,
        )
        return self._processor.decode(tokens[0], skip_special_tokens=True).strip()


def _loops(text: str) -> bool:
    data = text.encode()
    return len(data) > _MAX_COMPRESSION * len(zlib.compress(data))


@contextmanager
def _blaming_the_setting(model: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub, transformers and safetensors share no narrower class.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise ExtractorError(
            f"Cannot load the speech model {model}: {cause}. Set extract.transcript_model to a "
            f"multilingual Whisper on the Hugging Face hub, such as {DEFAULT_MODEL}, or to a "
            "folder that holds one."
        ) from error
