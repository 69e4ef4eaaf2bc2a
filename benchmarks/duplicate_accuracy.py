"""Recall and false positives of duplicate detection, on edits of real videos and texts.

python -m benchmarks.duplicate_accuracy MEDIA CASES.jsonl WORK

MEDIA holds the videos that FOOTAGE names, CASES.jsonl has a `body` on each line, and WORK keeps
the small encodes for the next run.
"""

import json
import random
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np

from pipeline.duplicates import texts, video_lookup, videos
from pipeline.duplicates.footage import Footage, read_footage
from pipeline.rules import count_words

# No two of them are duplicates. The report borrows four seconds from each of four others.
FOOTAGE = (
    *("statement_240p12", "dialogue_480p30", "dog_720p30", "juggling_720p24", "rooftops_360p30"),
    *("action_332p24", "report_1080p25", "tabletop_720p50", "silent_hevc_hdr10", "anamorphic"),
    "fragmented",
)
LOGO = "drawbox=iw*.78:ih*.05:iw*.18:ih*.16:red:fill"
TICKER = "split[a][b];[b]scale=iw:ih/6,negate,scroll=h=0.02[t];[a][t]overlay=0:H*.8"
COPIES = {
    "96 px wide": "scale=96:-2",
    "15 frames a second": "fps=15",
    "trimmed by 0.52 s": "trim=0.52",
    "first 60% only": "trim=0.08,select='lt(t/{seconds},.6)'",
    "a tenth cut out": "select='not(between(t/{seconds},.45,.55))',setpts=N/25/TB",
    "logo": LOGO,
    "ticker": TICKER,
    "bars above and below": "pad=iw:ih*4/3:0:-1",
    "bars at the sides": "pad=iw*1.4:ih:-1:0",
    "brighter": "eq=brightness=0.06:contrast=1.1",
    "trim, logo, bars, 20 fps": f"trim=0.28,{LOGO},pad=iw:ih*1.2:0:-1,fps=20",
}

Signed = tuple[Footage, bytes, set[int]]
Trial = tuple[str, bool]  # A kind of pair, and whether this one was called a duplicate.


def ffmpeg(source: Path, filters: str, *output: str) -> bytes:
    command = ["ffmpeg", "-v", "error", "-nostdin", "-i", str(source), "-an", "-vf", filters]
    return subprocess.run([*command, *output], check=True, stdout=subprocess.PIPE).stdout


def encode(source: Path, filters: str, target: Path, crf: int) -> Path:
    if not target.exists():
        even = f"{filters},setpts=PTS-STARTPTS,scale=trunc(iw/2)*2:trunc(ih/2)*2,format=yuv420p"
        ffmpeg(source, even, "-preset", "veryfast", "-threads", "1", "-crf", str(crf), str(target))
    return target


def glimpses_of(video: Path) -> np.ndarray:
    if not (raw := video.with_suffix(".rgb")).exists():
        filters = "fps=25,framestep=5,scale=32:18:flags=area+full_chroma_int"
        ffmpeg(video, filters, "-f", "rawvideo", "-pix_fmt", "rgb24", str(raw))
    return np.fromfile(raw, np.uint8).reshape(-1, 18, 32, 3)


def signed(*parts: np.ndarray) -> Signed:
    footage = read_footage(np.concatenate(parts))
    return footage, *video_lookup.sign(footage)


def same_video(a: Signed, b: Signed, *, looked_up: bool = True) -> bool:
    offsets = video_lookup.likely_offsets(a[1], b[1]) if a[2] & b[2] or not looked_up else []
    return bool(videos.duplicate_share(a[0], b[0], offsets))


def video_trials(media: Path, work: Path) -> Iterator[Trial]:
    families = []
    for name in FOOTAGE:
        source = next(media.rglob(f"{name}.*"))
        small = encode(source, "fps=25,scale=192:192/dar,setsar=1", work / f"{name}.mp4", 10)
        glimpses = glimpses_of(small)
        family = [signed(glimpses)]
        for number, (kind, filters) in enumerate(COPIES.items()):
            filters = filters.format(seconds=len(glimpses) / 5)
            family.append(
                signed(glimpses_of(encode(small, filters, work / f"{name}-{number}.mp4", 26)))
            )
            yield f"video copy: {kind}", same_video(family[0], family[-1])
        families.append(family)
        for length in range(8, len(glimpses) // 2 + 1, 4):
            starts = range(0, len(glimpses) - length + 1, length)
            stretches = [signed(glimpses[start : start + length]) for start in starts]
            for a, b in combinations(stretches, 2):
                yield "distinct videos: stretches of one", same_video(a, b, looked_up=False)
    for one, other in combinations(families, 2):
        for a in one:
            for b in other:
                yield "distinct videos: other footage", same_video(a, b, looked_up=False)


def same_text(a: texts.Story, b: texts.Story) -> bool:
    (sketch, hashes), (other_sketch, other_hashes) = texts.sign(a), texts.sign(b)
    is_candidate = bool(hashes & other_hashes) and texts.may_match(sketch, other_sketch)
    return is_candidate and bool(texts.duplicate_share(a, b))


def text_trials(cases: Path) -> Iterator[Trial]:
    rng = random.Random(0)
    bodies = (json.loads(line)["body"] or "" for line in cases.read_bytes().splitlines())
    usable = sorted({body for body in bodies if 50 <= count_words(body) <= 2000})
    for body in usable:
        words = re.findall(r"\S+\s*" if body.count(" ") > len(body) / 20 else r"(?s)..", body)
        sentences = re.split(r"(?<=[.。\n])", body)
        copies = {
            f"{share:.0%} of words replaced": "".join(
                rng.choice(words) if rng.random() < share else word for word in words
            )
            for share in (0.05, 0.1)
        } | {
            "extended by half": f"{body} {''.join(rng.choices(words, k=len(words) // 2))}",
            "last third cut": body[: 2 * len(body) // 3],
            "sentences reordered": " ".join(rng.sample(sentences, len(sentences))),
        }
        for kind, copy in copies.items():
            yield f"text copy: {kind}", same_text(*map(texts.read_story, (body, copy)))
        distinct = {
            "same vocabulary": (body, "".join(rng.sample(words, len(words)))),
            "two thirds boilerplate": tuple(
                f"{''.join(rng.sample(words, len(words) // 2))} {body}" for _ in range(2)
            ),
        }
        for kind, pair in distinct.items():
            yield (
                f"distinct texts: {kind}",
                bool(texts.duplicate_share(*map(texts.read_story, pair))),
            )
    for a, b in combinations(map(texts.read_story, usable), 2):
        yield "distinct texts: other stories", bool(texts.duplicate_share(a, b))


def main(media: Path, cases: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    verdicts = defaultdict(list)
    for kind, is_duplicate in (*video_trials(media, work), *text_trials(cases)):
        verdicts[kind].append(is_duplicate)
    for kind, calls in sorted(verdicts.items()):
        print(f"{kind:45} {sum(calls):4} of {len(calls):,} called duplicates")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
