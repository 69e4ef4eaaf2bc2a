"""A table of two-second videos, and a tiny network to extract them with."""

import csv

from pipeline.stages.import_table import TableOptions
from pipeline.stages.importing import Import
from shards import SPLITS, Dataset
from tests.support.media import cut_frame, make_video

TINY = (
    *("--set", "extract.clip=[]"),
    *("--set", "extract.frame=timm:test_resnet"),
    *("--set", "extract.weights.timm:test_resnet=untrained"),
    *("--set", "filter.drop_duplicates=false"),
    *("--set", "filter.language=en"),
    *("--set", "crawl.min_free_mb=0"),
)
TOPICS = ("bridge", "harvest", "election", "storm", "museum", "railway", "school", "harbour")


def make_rows(folder, count):
    """Rows with absolute paths. The first video conforms, so it is used where it lies."""
    rows = []
    for number, topic in enumerate(TOPICS[:count]):
        video = make_video(
            folder / f"{topic}.mp4",
            size="160x90" if number else "1280x720",
            source="smptebars",
            options=("-vf", f"hue=h={45 * number}"),
        )
        rows.append(
            {
                "id": topic,
                "title": f"News of the {topic}",
                "abstract": f"This is what people have been saying about the {topic} this week.",
                "body": f"The town talked about the {topic} for most of the day. " * 6,
                "published": f"2024-05-{number + 1:02}",
                "video": video,
                "cover": cut_frame(video, 1, folder / f"{topic}.jpg"),
            }
        )
    return rows


def write_table(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def arrays_of(location):
    """Every array of a dataset, as bytes, by source id and member."""
    dataset = Dataset(location)
    return {
        (sample.metadata.source_id, member): array.tobytes()
        for split in SPLITS
        for sample in dataset.samples(split)
        for member, array in sample.arrays.items()
    }


def import_path(project, path, options=None):
    profile = project.config.filter.profile
    return Import(path, project.root, profile, options or TableOptions()).run(project.ledger)
