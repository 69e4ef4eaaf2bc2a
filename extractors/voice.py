"""Finds the speech in a sound track, with the Silero voice-activity model (2 MB, in its wheel)."""

from collections.abc import Iterable, Iterator
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000
MAX_PASSAGE_S = 30  # What Whisper hears at once.

Audio = NDArray[np.float32]

_MIN_PAUSE_MS = 1000  # Shorter pauses stay, so that a sentence keeps its rhythm.
_MARGIN_MS = 300  # The model is late for soft first and last sounds.


class VoiceFinder:
    """For one thread at a time."""

    def __init__(self) -> None:
        import torch

        from extractors.backends.compiled import ov

        thread_count = torch.get_num_threads()
        from silero_vad import sequence_vad

        torch.set_num_threads(thread_count)  # That import leaves the process with one thread.
        self._silero = sequence_vad
        # Silero's own loaders need TorchScript, or ONNX Runtime, which has no Python 3.15 build.
        path = files("silero_vad.data") / "silero_vad_16k_sequence.onnx"
        options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
        self._model = ov.Core().compile_model(str(path), "CPU", options)

    def passages(self, audio: Audio) -> Iterator[Audio]:
        """The speech alone, cut at pauses into pieces of at most MAX_PASSAGE_S."""
        spans = self._silero.get_speech_timestamps_from_probs(
            list(self._compute_speech_probabilities(audio)),
            sampling_rate=SAMPLE_RATE,
            max_speech_duration_s=MAX_PASSAGE_S,
            min_silence_duration_ms=_MIN_PAUSE_MS,
            speech_pad_ms=_MARGIN_MS,
            audio_length_samples=len(audio),
        )
        pieces = (audio[span["start"] : span["end"]] for span in spans)
        return join_pieces(pieces, MAX_PASSAGE_S * SAMPLE_RATE)

    def _compute_speech_probabilities(self, audio: Audio) -> Iterator[float]:
        """One per 32 ms."""
        hidden = cell = np.zeros(self._model.input("h").shape, np.float32)  # The LSTM's state.
        layout = (*self._silero.RATE_CONFIG[SAMPLE_RATE], self._silero.DEFAULT_MAX_FRAMES)
        for block in self._silero.frame_blocks(audio, *layout):
            outputs = self._model({"input": block, "h": hidden, "c": cell})
            hidden, cell = outputs["hn"], outputs["cn"]
            yield from outputs["speech_probs"].tolist()


def join_pieces(pieces: Iterable[Audio], max_samples: int) -> Iterator[Audio]:
    """Join neighbours while they fit: Whisper's encoder costs the same for 1 s as for 30."""
    passage: list[Audio] = []
    for piece in pieces:
        if passage and sum(map(len, passage)) + len(piece) > max_samples:
            yield np.concatenate(passage)
            passage = []
        passage.append(piece)
    if passage:
        yield np.concatenate(passage)
