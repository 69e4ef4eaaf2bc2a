import numpy as np
import pytest
import yaml

from pipeline.stages.card import write_card
from shards import Dataset, Metadata
from tests.pipeline.review.newsroom import key_of, publish


def test_a_card_gives_sources_dates_rules_and_weights(project):
    publish(project, [0], site="<b>a|b", split="train")
    manifest = publish(project, [1, 2], split="train")
    write_card(project, manifest)

    card = (project.dataset_dir / f"snapshots/{manifest.snapshot}.md").read_text()

    for line in (
        "| train | 3 | 2024-01-01 to 2024-01-03 |",
        "| gazette | 2 |",
        r"| \<b\>a\|b | 1 |",
        "- A body of 50 to 2,000 words.",
        "| frame.vit_b32 | 5 | fp32 | sha256:made-up |",
    ):
        assert line in card.splitlines()
    readme = (project.dataset_dir / "README.md").read_text()
    assert readme.endswith(card)
    assert str(project.root.parent) not in readme


def test_the_header_declares_every_field_of_the_metadata(project):
    write_card(project, publish(project, [0]))
    header = yaml.safe_load((project.dataset_dir / "README.md").read_text().split("---")[1])
    columns = {column["name"]: column for column in header["dataset_info"]["features"]}
    assert {field["name"] for field in columns["json"]["struct"]} == set(Metadata.model_fields)


def test_a_current_card_is_not_written_again(project):
    manifest = publish(project, [0])

    def inodes():
        write_card(project, manifest)
        return {path: path.stat().st_ino for path in project.dataset_dir.rglob("*.md")}

    first = inodes()
    assert len(first) == 2
    assert inodes() == first


@pytest.fixture
def load(project, tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)

    def load(manifest, **options):
        write_card(project, manifest)
        return datasets.load_dataset(
            str(project.dataset_dir), cache_dir=str(tmp_path / "cache"), **options
        )

    return load


@pytest.mark.slow
@pytest.mark.parametrize("streaming", [False, True])
def test_hugging_face_datasets_loads_what_the_shards_hold(project, load, streaming):
    publish(project, range(6), url=None)  # Nulls alone would give `datasets` no type.
    loaded = load(publish(project, range(6, 12), transcript="Spoken"), streaming=streaming)

    assert list(loaded) == ["train", "dev", "test"]
    for split, rows in loaded.items():
        for row, sample in zip(rows, Dataset(project.dataset_dir).samples(split), strict=True):
            assert Metadata(**row["json"]) == sample.metadata
            assert row["cover.jpg"].size == (90, 60)
            for name, array in sample.arrays.items():
                np.testing.assert_array_equal(row[f"{name}.npy"], array)


@pytest.mark.slow
def test_empty_splits_and_headline_samples_load_and_follow_a_refresh(project, load):
    bare = {"split": "train", "abstract": None, "body": None, "cover_digest": None}
    assert load(publish(project, [0], **bare)).num_rows == {"train": 1}
    loaded = load(publish(project, [1], **bare))
    assert list(loaded["train"]["__key__"]) == [key_of(0), key_of(1)]
    assert loaded["train"][0]["cover.jpg"] is None
