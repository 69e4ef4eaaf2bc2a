"""Transcripts.

The sound is that of the footage, in rotation: some speech, and more silence, noise and music. Both
sides use `openai/whisper-tiny`, loaded beforehand. The peer is Transformers' pipeline, which hears
all of the sound.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from transformers import pipeline as transformers_pipeline

from benchmarks.bench import Bench
from benchmarks.measuring import time_call
from benchmarks.table import Peer, Row
from extractors.speech import Transcriber
from pipeline.media.decode import AUDIO_RATE_HZ, read_audio
from pipeline.media.resample import FPS, WHOLE_FRAME, StoredVideo

MODEL = "openai/whisper-tiny"
SOUND_S = 10  # Of each video.


def rows(bench: Bench) -> Iterator[Row]:
    videos = sorted(bench.footage.glob("*.*"))
    if not videos:
        return
    sound = np.concatenate([read_audio(StoredVideo(v, SOUND_S * FPS, WHOLE_FRAME)) for v in videos])
    ours = Transcriber(MODEL, bench.device)
    plain = transformers_pipeline("automatic-speech-recognition", MODEL, device=bench.device)
    options = {"return_timestamps": True, "generate_kwargs": {"language": "en", "num_beams": 1}}
    for length_s in (30, 300):
        audio = np.resize(sound, length_s * AUDIO_RATE_HZ)
        peer = Peer("Transformers", time_call(partial(plain, audio, **options)))
        cost = time_call(partial(ours.transcribe, audio, "en"))
        yield Row("A transcript", length_s, "s of sound", cost, peer)
