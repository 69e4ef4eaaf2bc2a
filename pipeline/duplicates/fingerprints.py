"""Recognises an article's text and video from hashes alone, after both have been erased."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from pipeline.duplicates import texts, video_lookup, videos
from pipeline.duplicates.footage import Footage, decode_footage, encode_footage
from pipeline.duplicates.hashing import lookup_hash

# From this many other stories on, a shared video is a slate and a shared text is boilerplate.
STOCK_VIDEO_STORY_COUNT = 3
STOCK_TEXT_STORY_COUNT = 5
# For a fingerprint without shingles, whose sketch cannot tell an edit from a shared boilerplate.
MIN_JACCARD_OF_SKETCH = 0.9


def hash_video_digest(video_digest: str) -> int:
    return lookup_hash("file", video_digest.encode())


def hash_video_size(size_bytes: int) -> int:
    return lookup_hash("size", str(size_bytes).encode())


@dataclass(frozen=True, kw_only=True)
class Content:
    """As much of an article as is known."""

    title: str | None
    abstract: str | None
    text: str  # The body, or else the transcript.
    video_digest: str | None = None
    footage: Footage | None = None

    @cached_property
    def story(self) -> texts.Story:
        """With hashed facts, since a fingerprint must hold no names."""
        story = texts.read_story(self.text)
        facts = frozenset(f"{zlib.crc32(fact.encode()):x}" for fact in story.facts)
        return replace(story, facts=facts)

    @cached_property
    def text_signature(self) -> tuple[bytes, set[int]]:
        return texts.sign(self.story)

    @cached_property
    def video_signature(self) -> tuple[bytes, set[int]]:
        return video_lookup.sign(self.footage) if self.footage else (b"", set())

    @cached_property
    def hashes(self) -> set[int]:
        file_hashes = {hash_video_digest(self.video_digest)} if self.video_digest else set()
        return self.text_signature[1] | self.video_signature[1] | file_hashes

    @cached_property
    def summary_digest(self) -> str | None:
        return texts.digest_words(self.abstract or self.title)

    @cached_property
    def heading_digest(self) -> str | None:
        """Of the title and the abstract together."""
        return texts.digest_words(f"{self.title or ''} {self.abstract or ''}")

    @cached_property
    def words_digest(self) -> str | None:
        """Of the title, the abstract and the text together."""
        return texts.digest_words(f"{self.title or ''} {self.abstract or ''} {self.text}")


class Match(NamedTuple):
    """What an article shares with a fingerprint, and the digests that tell its story apart."""

    has_text: bool
    has_video: bool
    summary_digest: str | None
    words_digest: str | None
    video_digest: str | None


class Fingerprint(BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    hashes: tuple[int, ...] = ()
    summary_digest: str | None = None
    heading_digest: str | None = None
    words_digest: str | None = None
    text_sketch: str = ""  # Hexadecimal.
    shingles: bytes = b""
    facts: tuple[str, ...] = ()
    video_digest: str | None = None
    video_sketch: bytes = b""
    footage: bytes = b""
    # What many stories share identifies none of them.
    has_stock_text: bool = False
    has_stock_video: bool = False

    @classmethod
    def from_content(cls, content: Content, video_size_bytes: int | None = None) -> Self:
        size_hashes = {hash_video_size(video_size_bytes)} if video_size_bytes else set()
        video_sketch, motion_hashes = content.video_signature
        return cls(
            hashes=tuple(sorted(content.hashes | size_hashes)),
            summary_digest=content.summary_digest,
            heading_digest=content.heading_digest,
            words_digest=content.words_digest,
            text_sketch=content.text_signature[0].hex(),
            shingles=content.story.shingles.astype("<u4").tobytes(),
            facts=tuple(sorted(content.story.facts)),
            video_digest=content.video_digest,
            video_sketch=video_sketch,
            footage=encode_footage(content.footage) if content.footage and motion_hashes else b"",
            has_stock_video=bool(content.footage and not motion_hashes),
        )

    def compare(self, content: Content) -> Match | None:
        """None if `content` has neither this text nor this video."""
        has_text, has_video = self._matches_text(content), self._matches_video(content)
        if not (has_text or has_video):
            return None
        digests = content.summary_digest, content.words_digest, content.video_digest
        return Match(has_text, has_video, *digests)

    def is_copy(self, match: Match) -> bool:
        has_all_words = self.words_digest is not None and match.words_digest == self.words_digest
        return (match.has_text and not self.has_stock_text) or (
            match.has_video and (has_all_words or not self.has_stock_video)
        )

    def is_same_story(self, content: Content) -> bool:
        """Whether `content` is a revision of this text. Short texts need equal headings."""
        if self.text_sketch and not self.shingles:
            return texts.may_match(bytes.fromhex(self.text_sketch), content.text_signature[0])
        if (is_revision := texts.is_revision(self._decode_story(), content.story)) is not None:
            return is_revision
        return self.heading_digest is not None and self.heading_digest == content.heading_digest

    def mark_stock(self, matches: Sequence[Match]) -> Self:
        """This fingerprint, with its text or video marked if many other stories have it too."""
        with_text = [match for match in matches if match.has_text]
        summaries = {match.summary_digest for match in with_text} - {self.summary_digest}
        other_videos = {match.video_digest for match in with_text if not match.has_video} - {None}
        has_stock_text = max(len(summaries), len(other_videos)) >= STOCK_TEXT_STORY_COUNT
        stories = {
            match.words_digest
            for match in matches
            if match.has_video and (has_stock_text or not match.has_text)
        }
        has_stock_video = len(stories - {self.words_digest}) >= STOCK_VIDEO_STORY_COUNT
        return self.model_copy(
            update={
                "has_stock_text": self.has_stock_text or has_stock_text,
                "has_stock_video": self.has_stock_video or has_stock_video,
            }
        )

    def _matches_text(self, content: Content) -> bool:
        sketch, other_sketch = bytes.fromhex(self.text_sketch), content.text_signature[0]
        if not self.shingles:
            return texts.estimate_jaccard(sketch, other_sketch) >= MIN_JACCARD_OF_SKETCH
        if not texts.may_match(sketch, other_sketch):
            return False
        return texts.duplicate_share(self._decode_story(), content.story) is not None

    def _decode_story(self) -> texts.Story:
        shingles = np.frombuffer(self.shingles, "<u4").astype(np.uint64)
        return texts.Story(shingles, frozenset(self.facts))

    def _matches_video(self, content: Content) -> bool:
        if self.video_digest and self.video_digest == content.video_digest:
            return True
        if not (self.footage and content.footage):
            return False
        offsets = video_lookup.likely_offsets(self.video_sketch, content.video_signature[0])
        return bool(
            offsets
            and videos.duplicate_share(decode_footage(self.footage), content.footage, offsets)
        )
