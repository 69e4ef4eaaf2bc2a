from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from extractors.errors import ExtractorError
from extractors.speech import Transcriber, fetch
from extractors.voice import SAMPLE_RATE, join_pieces
from tests.support.media import ffmpeg
from tests.support.shared import SHARED, needs_shared

TINY = "openai/whisper-tiny"


def sound_of(name):
    raw = ffmpeg("-i", SHARED / "media" / name, "-ac", 1, "-ar", SAMPLE_RATE, "-f", "f32le", "-")
    return np.frombuffer(raw, np.float32)


def silence(seconds):
    return np.zeros(seconds * SAMPLE_RATE, np.float32)


def noise(seconds):
    return np.random.default_rng(0).normal(0, 0.1, seconds * SAMPLE_RATE).astype(np.float32)


def music(seconds):
    """Plucked triads with overtones and vibrato over a drum, two to the second."""
    rng = np.random.default_rng(0)
    time = np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE
    phase = 2 * np.pi * time + 0.002 * np.sin(2 * np.pi * 6 * time)
    beats = []
    for root in rng.choice([0, 5, 7, 9], seconds * 2):
        pitches_hz = 220 * 2 ** ((root + np.array([0, 4, 7])) / 12)
        chord = sum(np.sin(phase * hz * n) / n for hz in pitches_hz for n in range(1, 6))
        beats.append(chord * np.exp(-4 * time) + rng.normal(size=time.size) * np.exp(-40 * time))
    return (0.1 * np.concatenate(beats)).astype(np.float32)


@pytest.fixture(scope="module")
def transcriber():
    return Transcriber(TINY)


@pytest.fixture(scope="module")
def statement():
    return sound_of("ordinary/statement_240p12.mp4")


@given(st.lists(st.integers(1, 10), max_size=12))
def test_joining_loses_nothing_and_keeps_to_the_limit(lengths):
    pieces = [np.full(length, index) for index, length in enumerate(lengths)]
    passages = list(join_pieces(pieces, 10))
    assert all(len(passage) <= 10 for passage in passages)
    assert [x for passage in passages for x in passage] == [x for piece in pieces for x in piece]


def test_a_folder_needs_no_download(tmp_path):
    assert fetch(str(tmp_path)) == tmp_path


def test_a_folder_that_does_not_exist_names_the_setting(tmp_path):
    with pytest.raises(ExtractorError, match=r"no such folder\. Set extract\.transcript_model"):
        Transcriber(str(tmp_path / "absent"))


@pytest.mark.slow
def test_a_folder_without_a_model_names_the_setting(tmp_path):
    with pytest.raises(ExtractorError, match=r"Set extract\.transcript_model"):
        Transcriber(str(tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sound", "seconds"), [(silence, 0), (silence, 40), (noise, 20), (music, 40)]
)
def test_what_is_not_speech_gives_no_text(transcriber, sound, seconds):
    assert transcriber.transcribe(sound(seconds), "en") == ""


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize("language", [None, "en-GB", "xx"])
def test_speech_is_written_down(transcriber, statement, language):
    assert "after two years of negotiations" in transcriber.transcribe(statement, language)


@pytest.mark.slow
@needs_shared
def test_nothing_is_added_for_what_follows_the_speech(transcriber, statement):
    audio = np.concatenate([statement, silence(20), music(20), noise(10)])
    words = transcriber.transcribe(audio).split()
    assert words[0] == "Today,"
    assert len(words) - words.index("achieved") <= 4  # The clip ends in "achieved something".


@pytest.mark.slow
@needs_shared
def test_long_audio_is_transcribed_to_its_end_and_in_order(transcriber, statement):
    telescope = sound_of("awkward/two_video_streams.mp4")
    audio = np.concatenate([telescope, statement, silence(120), telescope, music(10), statement])
    words = transcriber.transcribe(audio, "en").lower().replace(",", "").split()
    found = [word for word in words if word in ("telescope", "negotiations")]
    assert found == ["telescope", "negotiations"] * 2


@pytest.mark.slow
@needs_shared
def test_threads_get_the_same_text_as_one_caller(transcriber, statement):
    sounds = [statement, noise(5), statement]
    with ThreadPoolExecutor(3) as pool:
        texts = list(pool.map(transcriber.transcribe, sounds))
    assert texts == [transcriber.transcribe(statement), "", texts[0]]
