"""What raters are asked: MLASK's question about covers, and GraMMo's two about headlines."""

from dataclasses import dataclass
from typing import Literal

type Kind = Literal["covers", "headlines"]


@dataclass(frozen=True, slots=True)
class Scale:
    name: str  # Stable: stored with each rating.
    question: str
    levels: dict[int, str]


SCALES: dict[Kind, tuple[Scale, ...]] = {
    # Section 7.1 of the MLASK paper.
    "covers": (
        Scale(
            "total",
            "How good a cover is the picture for this article?",
            {
                0: "Not relevant at all, or very marginally. Technical quality is not important.",
                1: "Partly relevant, but technically imperfect: blurred, badly cropped, or taken "
                "from a bad angle or at a bad moment.",
                2: "Partly relevant (there is a certain connection with the text), and of good "
                "technical quality.",
                3: "Very relevant, but technically imperfect.",
                4: "Very relevant and of good technical quality. A suitable cover picture.",
            },
        ),
    ),
    # Section 5.3 of the GraMMo paper, which describes only the top of its scales.
    "headlines": (
        Scale(
            "readability",
            "Readability: is it fluent and grammatical, with nothing repeated?",
            {1: "Worst", 2: "", 3: "", 4: "", 5: "Perfect"},
        ),
        Scale(
            "informativeness",
            "Informativeness: is it true to the video, with the key information?",
            {1: "Worst", 2: "", 3: "", 4: "", 5: "Perfect"},
        ),
    ),
}


def adequacy(total: int) -> int:
    """A cover's relevance alone: 0 stays 0, 1 and 2 become 1, 3 and 4 become 2."""
    return (total + 1) // 2
