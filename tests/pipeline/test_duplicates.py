"""Near-duplicate videos and texts, and what becomes of their articles over several nights."""

import hashlib
import random
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter, shift

from pipeline.duplicates import texts, video_lookup, videos
from pipeline.duplicates.footage import read_footage
from pipeline.ledger import Article
from pipeline.ledger.twins import NEIGHBOURS
from pipeline.project import open_project
from pipeline.stages.deduplicate import deduplicate
from pipeline.stages.remove import remove
from pipeline.store import GLIMPSES, Store
from tests.support.media import ffmpeg
from tests.support.shared import SHARED, needs_shared
from tests.support.states import set_state


def scene(seed, glimpses=50):
    """Glimpses of drifting coloured clouds."""
    noise = np.random.default_rng(seed).normal(size=(glimpses, 18, 32, 3))
    clouds = gaussian_filter(noise, (3, 2, 2, 0))
    return (128 + 40 * clouds / clouds.std()).clip(0, 255).astype(np.uint8)


def story(seed, words=120):
    return " ".join(
        f"w{'abcdefghij'[n % 10]}{chr(97 + n // 10)}"
        for n in random.Random(seed).choices(range(260), k=words)
    )


def studio(day, glimpses=50):
    """One backdrop, and a small presenter who moves differently each day."""
    pictures = np.repeat(scene(0, 1), glimpses, axis=0)
    pictures[:, 6:10, 14:18] = 110 + scene(day, glimpses)[:, 6:10, 14:18] // 8
    return pictures


def slow_pan(start, stop):
    wide = np.hstack(scene(4, 40)[::20]).astype(float)
    views = [shift(wide, (0, -0.05 * n, 0), order=1)[:, :32] for n in range(start, stop)]
    return np.uint8(views)


def painted(glimpses, rows, columns, paint):
    glimpses = glimpses.copy()
    glimpses[:, rows, columns] = paint
    return glimpses


def joined(*parts):
    return np.concatenate(parts)


def filmed(source, filters="null"):
    scaling = f"{filters},fps=25,framestep=5,scale=32:18:flags=area"
    pixels = ffmpeg(*source, "-an", "-vf", scaling, "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    return np.frombuffer(pixels, np.uint8).reshape(-1, 18, 32, 3)


def same_video(*pair):
    footage = [read_footage(each) for each in pair]
    (sketch, hashes), (other_sketch, other_hashes) = map(video_lookup.sign, footage)
    offsets = video_lookup.likely_offsets(sketch, other_sketch)
    return bool(hashes & other_hashes and videos.duplicate_share(*footage, offsets))


def same_text(*pair):
    stories = [texts.read_story(each) for each in pair]
    (sketch, hashes), (other_sketch, other_hashes) = map(texts.sign, stories)
    is_candidate = hashes & other_hashes and texts.may_match(sketch, other_sketch)
    return bool(is_candidate and texts.duplicate_share(*stories))


FILM, OTHER, INTRO = scene(1, 100), scene(2, 100), scene(3, 20)
BLACK = np.zeros_like(FILM)
VIDEO_PAIRS = {
    "half of it": (FILM, FILM[50:], True),
    "a third of it": (FILM, FILM[:33], False),
    "85% shared": (FILM, joined(FILM[15:], OTHER[:15]), True),
    "70% shared": (FILM, joined(FILM[30:], OTHER[:30]), False),
    "a part cut out": (FILM, joined(FILM[:40], FILM[60:]), True),
    "halves swapped": (FILM, joined(FILM[50:], FILM[:50]), False),
    "logo": (studio(1), painted(studio(1), slice(1, 4), slice(25, 31), 255), True),
    "ticker": (studio(1), painted(studio(1), slice(15, 18), slice(32), OTHER[:50, :3]), True),
    "a slow pan, trimmed": (slow_pan(0, 30), slow_pan(2, 30), True),
    "two stretches of a slow pan": (slow_pan(0, 10), slow_pan(10, 20), False),
    "another day in the studio": (studio(1), studio(2), False),
    "studio after one intro": (joined(INTRO, studio(1)), joined(INTRO, studio(2)), False),
    "black after one intro": (joined(INTRO, BLACK), joined(INTRO, BLACK[9:]), False),
    "black": (BLACK, BLACK[1:], False),
    "one still picture": (FILM[[0] * 50], FILM[[0] * 60], False),
    "other colours": (FILM, FILM[..., ::-1], False),
    "a single glimpse": (FILM[:1], FILM[:1], False),
}


@pytest.mark.parametrize(("a", "b", "expected"), VIDEO_PAIRS.values(), ids=VIDEO_PAIRS)
def test_videos_are_duplicates_if_most_of_the_footage_is_shared(a, b, expected):
    assert same_video(a, b) == same_video(b, a) == expected


def test_a_test_pattern_in_another_hue_is_another_video():
    pattern = ("-f", "lavfi", "-i", "testsrc2=s=160x90:d=4")
    assert same_video(filmed(pattern), filmed(pattern, "trim=0.3"))
    assert not same_video(filmed(pattern), filmed(pattern, "hue=h=30"))


@needs_shared
def test_a_real_statement_matches_its_edited_copy_but_not_its_own_other_half(tmp_path):
    source, copy = ("-i", SHARED / "media/ordinary/statement_240p12.mp4"), tmp_path / "copy.mp4"
    edits = "drawbox=250:10:60:40:red:fill,pad=426:240:-1:0,scale=214:120,fps=30"
    ffmpeg("-ss", 0.7, *source, "-an", "-vf", edits, "-preset", "veryfast", copy)
    original = filmed(source)
    assert same_video(original, filmed(("-i", copy)))
    assert not same_video(original[:22], original[22:])


def rewritten(text, every):
    return " ".join(word if n % every else "new" for n, word in enumerate(text.split(), 1))


def filled_in(seed):
    rng = random.Random(seed)
    return " ".join(f"{story(line, 14)} {rng.randrange(1000)}" for line in range(8))


def unspaced(seed, first_letter, alphabet):
    return "".join(
        chr(ord(first_letter) + n) for n in random.Random(seed).choices(range(alphabet), k=400)
    )


CHINESE, THAI = unspaced(1, "一", 500), unspaced(1, "ก", 12)
TEXT_PAIRS = {
    "case and punctuation": (story(1), story(1).upper().replace(" ", ", "), True),
    "every twelfth word": (story(1), rewritten(story(1), 12), True),
    "every fifth word": (story(1), rewritten(story(1), 5), False),
    "twice as long": (story(1), story(1, 240), True),
    "quoted in a long text": (story(1), story(1, 500), False),
    "boilerplate": (f"{story(1, 50)} {story(0)}", f"{story(2, 50)} {story(0)}", False),
    "template": (filled_in(1), filled_in(2), False),
    "stock phrase": ("Thank you for watching. " * 20, "Thank you for watching. " * 20, False),
    "empty": ("", "", False),
    "Chinese, edited": (CHINESE, f"新{CHINESE[:200]}闻{CHINESE[210:]}", True),
    "Thai, edited": (THAI, THAI[3:200] + THAI[210:], True),
    "Thai, other": (THAI, unspaced(2, "ก", 12), False),
}


@pytest.mark.parametrize(("a", "b", "expected"), TEXT_PAIRS.values(), ids=TEXT_PAIRS)
def test_texts_are_duplicates_if_most_of_the_story_is_shared(a, b, expected):
    assert same_text(a, b) == same_text(b, a) == expected


class Newsroom:
    """A real DATA folder whose articles arrive already extracted."""

    def __init__(self, root):
        self.root = root

    @contextmanager
    def open(self, *overrides):
        with open_project(
            self.root, None, ["filter.language=any", *overrides], mode="create"
        ) as project:
            yield project

    def add(self, key, day, *, video=None, body=None, **fields):
        glimpses = scene(list(key.encode())) if video is None else video
        digest = hashlib.sha256(glimpses.tobytes()).hexdigest()
        Store(self.root).add_array(GLIMPSES, digest, glimpses)
        article = Article(
            **{"origin": "import", "state": "extracted", "body": body or story(key)} | fields,
            key=key,
            source_id=key,
            published=f"2024-01-{day:02}",
            title="A title",
            abstract=story(0, 12),
            raw_video=digest,
            raw_cover="cover.jpg",
            video_digest=digest,
        )
        with self.open() as project:
            project.ledger.articles.offer(article)

    def move(self, key, *state):
        with self.open() as project:
            set_state(project, key, *state)

    def get(self, key):
        with self.open() as project:
            return project.ledger.articles.get(key)

    def night(self, *overrides):
        """The reason and the earlier key of each article that is rejected after a call."""
        with self.open(*overrides) as project:
            deduplicate(project)
            rejected = project.ledger.articles.in_state("rejected")
            return {each.key: (each.reason, each.detail.split()[0]) for each in rejected}


@pytest.fixture
def room(tmp_path):
    return Newsroom(tmp_path)


def test_the_later_article_is_rejected_and_names_the_earlier(room):
    room.add("first", 1, video=scene(1), body=story(1))
    room.add("same file", 2, video=scene(1))
    room.add("trimmed", 3, video=scene(1)[7:])
    room.add("extended", 4, body=f"{story(1)} {story(2, 40)}")
    room.add("other", 5)
    assert room.night() == {
        "same file": ("duplicate_video", "first"),
        "trimmed": ("duplicate_video", "first"),
        "extended": ("duplicate_text", "first"),
    }


def test_a_back_filled_original_displaces_a_packed_copy(room):
    room.add("copy", 9, video=scene(1)[5:])
    assert room.night() == {}
    room.move("copy", "packed")
    room.add("original", 1, video=scene(1))
    assert room.night() == {"copy": ("duplicate_video", "original")}


@pytest.mark.parametrize("fate", ["corrected", "rejected", "failed"])
def test_a_copy_comes_back_when_its_original_goes_unpublished(room, fate):
    for day, key in enumerate(["original", "copy", "third"], 1):
        room.add(key, day, body=story(1))
    assert room.night().keys() == {"copy", "third"}
    if fate == "corrected":
        room.add("original", 1, body=story(2))
    else:
        room.move("original", fate, "opt_out", "noai")
    assert room.night()["third"] == ("duplicate_text", "copy")
    assert (room.get("copy").state, room.get("copy").reason) == ("extracted", None)


def test_the_setting_turns_it_off_and_on_again(room):
    room.add("original", 1, body=story(1))
    room.add("copy", 2, body=story(1))
    assert room.night().keys() == {"copy"}
    assert room.night("filter.drop_duplicates=false") == {}
    room.add("third", 3, body=story(1))
    assert room.night() == {}
    assert room.night("filter.drop_duplicates=true").keys() == {"copy", "third"}


def test_a_duplicate_that_breaks_a_new_rule_is_no_original_any_more(room):
    room.add("original", 1, video=scene(1))
    room.add("longer", 2, video=scene(1), body=story(1, 150))
    room.add("its text", 3, body=story(1, 130))
    assert room.night()["its text"] == ("duplicate_text", "longer")
    assert room.night("filter.max_body_words=140") == {"longer": ("body_too_long", "150")}


def test_a_release_keeps_its_articles_and_displaces_even_earlier_copies(room):
    room.add("crawled", 1, video=scene(1), origin="crawl")
    room.add("released", 2, video=scene(1), origin="release")
    room.add("released again", 3, video=scene(1), origin="release")
    assert room.night() == {"crawled": ("duplicate_video", "released")}
    noted = room.get("released again")
    assert (noted.state, noted.reason) == ("extracted", "duplicate_video")
    room.move("released", "failed")
    assert room.night() == {"crawled": ("duplicate_video", "released")}
    assert room.get("released again").reason is None


def test_headline_data_is_compared_by_its_transcript(room):
    for day, key in enumerate(["original", "copy"], 1):
        room.add(key, day, transcript=story(1))
        with room.open() as project:
            project.ledger.articles.update(key, body=None)
    assert room.night() == {"copy": ("duplicate_text", "original")}


@pytest.mark.parametrize("indexed_before", [False, True])
def test_damaged_glimpses_send_their_article_back_to_extract(room, indexed_before):
    room.add("original", 1, video=scene(1))
    if indexed_before:
        room.night()
    [path] = room.root.glob(f"features/{GLIMPSES}/*/*")
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    room.add("copy", 2, video=scene(1)[5:])
    assert room.night() == {}
    assert room.get("original").state == "accepted"
    path.write_bytes(whole)
    room.move("original", "extracted")
    assert room.night() == {"copy": ("duplicate_video", "original")}


def test_a_crowd_of_copies_leaves_one_and_bounds_the_comparisons(room):
    keys = [f"copy{n:02}" for n in range(3 * NEIGHBOURS)]
    for key in keys:
        room.add(key, 1, video=scene(1), body=story(1))
    assert list(room.night()) == keys[1:]
    with room.open() as project:
        twins = project.ledger.twins
        assert len(twins.neighbours(twins.get(keys[-1]), "earlier")) == NEIGHBOURS


def test_packing_leaves_no_work_for_the_next_call(room):
    room.add("only", 1)
    room.night()
    room.move("only", "packed")
    with room.open() as project:
        assert project.ledger.twins.changed() == project.ledger.twins.doubted() == []


@settings(max_examples=8)
@given(
    st.lists(st.tuples(*[st.integers(1, 3)] * 3, st.booleans()), min_size=2, max_size=6),
    st.randoms(),
)
def test_the_outcome_is_that_of_comparing_all_pairs_in_any_order_of_arrival(articles, rng):
    ranked = sorted((day, str(n), video, text) for n, (day, video, text, _) in enumerate(articles))
    expected = {}
    for position, (_, key, video, text) in enumerate(ranked):
        for _, earlier, its_video, its_text in reversed(ranked[:position]):
            if video == its_video or text == its_text:
                expected[key] = (f"duplicate_{'video' if video == its_video else 'text'}", earlier)
    with tempfile.TemporaryDirectory() as folder:
        room = Newsroom(Path(folder))
        for n, (day, video, text, ends_night) in rng.sample(
            list(enumerate(articles)), len(articles)
        ):
            room.add(str(n), day, video=scene(video)[n:], body=story(text))
            if ends_night:
                room.night()
        assert room.night() == expected


def test_no_edit_or_setting_lets_in_a_late_copy_of_a_removed_article(room):
    room.add("original", 5, video=scene(1))
    room.night()
    with room.open() as project:
        remove(project, ["original"])
    for body, setting in ((story(2), "true"), (story(3), "false")):
        room.add("copy", 9, video=scene(1), body=body)
        verdicts = room.night(f"filter.drop_duplicates={setting}")
        assert verdicts == {"copy": ("copy_of_removed", "original")}
