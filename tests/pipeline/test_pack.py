import random
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest

from pipeline.errors import UserError
from pipeline.project import open_project
from pipeline.stages import snapshots
from pipeline.stages.deletion import run_deletion
from pipeline.stages.pack import pack
from pipeline.stages.remove import remove
from pipeline.store import GLIMPSES, DamagedFileError, Store
from shards import Dataset, verify
from shards.labels import smooth_labels
from tests.support.corpus import prose, published, stamps
from tests.support.extracted import RECIPES, add_extracted
from tests.support.states import set_all_states, set_state


@pytest.fixture
def project(tmp_path):
    with open_project(tmp_path, mode="create") as project:
        yield project


def night(project, days, **options):
    for day in days:
        add_extracted(project, day)
    return pack(project, **options)


def days_by_split(project):
    splits = {"train": set(), "dev": set(), "test": set()}
    for day, sample in published(project.root).items():
        splits[sample["split"]].add(int(day))
    return splits


def test_a_label_is_the_clamped_mean_of_the_extractors_cosines():
    arrays = {
        "frame.a": np.float16([[3, 0], [0, 1], [-1, 0], [0, 0]]),
        "cover.a": np.float16([1, 0]),
        "frame.b": np.float16([[0, 500], [0, 2], [1, 0], [0, 0]]),
        "cover.b": np.float16([0, 500]),
    }
    assert smooth_labels(arrays).tolist() == [1, 0.5, 0, 0]


@pytest.mark.parametrize(
    ("samples", "sizes"), [(1, (1, 0, 0)), (2, (2, 0, 0)), (3, (1, 1, 1)), (100, (88, 6, 6))]
)
def test_the_newest_samples_are_held_out(project, samples, sizes):
    night(project, range(samples))
    train, dev, test = map(sorted, days_by_split(project).values())
    assert (len(train), len(dev), len(test)) == sizes
    assert train + dev + test == list(range(samples))


@pytest.mark.parametrize("seed", range(3))
def test_over_many_nights_splits_stay_in_order_and_nothing_leaves_train(project, seed):
    chance = random.Random(seed)
    days = sorted(range(150), key=lambda day: day + chance.expovariate(1 / 10))
    trained, live = set(), set()
    while days:
        tonight, days = days[: (count := chance.randint(3, 30))], days[count:]
        night(project, tonight)
        live |= set(tonight)
        train, dev, test = map(sorted, days_by_split(project).values())
        assert train + dev + test == sorted(live)
        assert trained <= set(train)
        assert sum(span.shard.samples for span in project.ledger.spans.all()) == len(live)
        assert dev
        assert test
        trained = set(train)
    assert 8 <= len(test) <= 13


def test_a_boundary_moves_without_rewriting_a_shard(project):
    first = night(project, range(200)).manifest
    before = stamps(project.dataset_dir / "shards")
    second = night(project, range(200, 210)).manifest
    assert set(first.shards) < set(second.shards)
    assert before.items() < stamps(project.dataset_dir / "shards").items()
    assert second.splits["train"].samples > first.splits["train"].samples


def test_back_filling_names_resplit_which_starts_afresh(project):
    night(project, range(100, 105))
    summary = night(project, range(95))
    assert "pack --resplit" in summary.notice
    summary = pack(project, resplit=True)
    assert (summary.notice, summary.manifest.split_generation) == (None, 1)
    assert [len(days) for days in days_by_split(project).values()] == [88, 6, 6]


def test_fixed_dates_hold_and_never_move_back_unasked(tmp_path):
    def dates(dev, test):
        days = {"dev": dev, "test": test}
        return [
            f"split.{name}_from={date(2020, 1, 1) + timedelta(day)}" for name, day in days.items()
        ]

    with open_project(tmp_path, overrides=dates(4, 7), mode="create") as project:
        night(project, range(9))
        assert days_by_split(project) == {"train": {0, 1, 2, 3}, "dev": {4, 5, 6}, "test": {7, 8}}
    with (
        open_project(tmp_path, overrides=dates(2, 7)) as project,
        pytest.raises(UserError, match="--resplit"),
    ):
        pack(project)


def test_an_imports_own_splits_are_kept(project):
    for day, split in enumerate(("test", "test", "dev", "train")):
        add_extracted(project, day, split=split)
    pack(project)
    assert days_by_split(project) == {"train": {3}, "dev": {2}, "test": {0, 1}}


def test_shards_roll_over_at_their_size(tmp_path):
    with open_project(tmp_path, overrides=["pack.shard_mb=0.003"], mode="create") as project:
        sizes = [
            shard.samples for shard in night(project, range(20)).manifest.splits["train"].shards
        ]
    assert sum(sizes) == 18
    assert max(sizes) <= 5


def test_small_nightly_shards_are_merged_in_time(project):
    counts = [len(night(project, [day]).manifest.shards) for day in range(40)]
    assert max(counts) < 37
    assert counts[-1] < 12
    assert len(published(project.root)) == 40


def test_a_corrected_article_replaces_its_old_version_in_place(project):
    first = night(project, range(10)).manifest
    key = add_extracted(project, 3, title="A corrected title", published="2030-01-01").key
    second = pack(project).manifest
    assert b"A corrected title" in published(project.root)["3"]["json"]
    assert snapshots.compare(project, first, second) == snapshots.Difference([], [], [key], [])


def test_pack_will_not_drop_articles_that_await_a_new_extractor(project):
    night(project, range(3))
    RECIPES.model_copy(update={"arrays": {"clip.i3d": "other"}}).adopt(project.ledger)
    with pytest.raises(UserError, match="Run `newsreel features`"):
        pack(project)
    assert len(published(project.root)) == 3


@pytest.mark.parametrize("damaged", [False, True])
def test_removal_rewrites_old_snapshots_and_damage_does_not_hold_it_up(project, damaged):
    first = night(project, range(10)).manifest
    night(project, range(10, 12))
    if damaged:
        path = project.dataset_dir / first.shards[0].path
        path.write_bytes(path.read_bytes()[:-3000])
    key = add_extracted(project, 3).key
    remove(project, [key])
    old = Dataset(project.dataset_dir, first.snapshot)
    assert key not in {entry.key for entry in old.entries("train")}
    assert not any(problem for _, problem in verify(old))
    assert not [path for path in stamps(project.dataset_dir) if key.encode() in path.read_bytes()]
    pack(project)
    assert set(map(int, published(project.root))) == set(range(12)) - {3}


def test_an_unknown_name_removes_nothing(project):
    night(project, range(3))
    with pytest.raises(UserError, match="nothing was removed"):
        remove(project, [add_extracted(project, 1).key, "https://other.example/story"])
    assert project.ledger.articles.count("packed") == 3


def test_pruning_spares_pinned_snapshots_and_frees_only_unused_shards(project):
    night(project, range(5))
    for title in ("Second version", "Third version"):
        add_extracted(project, 0, title=title)
        pack(project)
    snapshots.set_pinned(project, "1", True)
    pruned, freed = snapshots.prune(project, keep=1)
    kept = snapshots.kept_for(project)
    assert ([name[:5] for name in pruned], list(kept.values())) == (
        ["00002"],
        [["pinned"], ["current"]],
    )
    assert freed > 0
    assert len(list(project.dataset_dir.glob("shards/*"))) == 4
    for name in kept:
        assert not any(problem for _, problem in verify(Dataset(project.dataset_dir, name)))


@pytest.mark.parametrize("lost", ["index/*.parquet", "snapshots/00001*.json", "manifest.json"])
def test_removal_finds_a_sample_whatever_else_is_damaged(project, lost):
    night(project, range(5))
    for path in project.dataset_dir.glob(lost):
        path.write_text("junk")
    remove(project, [key := add_extracted(project, 1).key])
    assert not [path for path in stamps(project.dataset_dir) if key.encode() in path.read_bytes()]
    pack(project)
    assert set(published(project.root)) == set("0234")


def test_removal_finds_what_was_made_of_an_article_that_failed_half_way(project):
    made = add_extracted(project, 1)
    moved_to_s3 = f"raw/{made.video_digest[:2]}/{made.video_digest}.mp4"
    project.ledger.articles.update(made.key, raw_video=moved_to_s3, raw_cover="cover.jpg")
    project.ledger.articles.update(made.key, state="failed", video_digest=None, cover_digest=None)
    project.ledger.erasure.forget_files(project.ledger.erasure.list_expired_files(2**40))
    remove(project, [made.key])
    assert not stamps(project.root / "features") | stamps(project.root / "covers")


def test_an_article_can_be_removed_before_there_is_a_dataset(project):
    article = add_extracted(project, 1)
    remove(project, [article.key])
    assert project.ledger.articles.require(article.key).body is None
    assert not stamps(project.root / "features")
    assert pack(project).manifest is None


def test_the_copies_of_a_removed_article_stay_out_and_so_do_theirs(project):
    original = add_extracted(project, 1)
    copy = add_extracted(project, 2, body=original.body)
    its_copy = add_extracted(project, 3, video_digest=copy.video_digest)
    night(project, [4])
    remove(project, [original.key])
    add_extracted(project, 5, body=original.body)
    add_extracted(project, 6, body=f"It is said that {original.body}")
    pack(project)
    assert set(published(project.root)) == {"4"}
    reasons = [project.ledger.articles.require(each.key).reason for each in (copy, its_copy)]
    # The second has nothing of the removed article, so it is not erased.
    assert reasons == ["copy_of_removed", "duplicate_video"]


@pytest.mark.parametrize("fate", ["corrected", "failed", "opted out", "erased"])
def test_a_copy_never_carries_into_test_what_has_left_train(project, fate):
    original = add_extracted(project, 0)
    add_extracted(project, 20, body=f"It is said that {original.body}")
    night(project, range(1, 5))
    if fate == "corrected":
        add_extracted(project, 0, body=prose(80, "another story"))
    else:
        set_state(project, original.key, "failed" if fate == "failed" else "rejected")
    if fate == "erased":
        project.ledger.erasure.begin([original.key])
        run_deletion(project)
    pack(project)
    assert days_by_split(project)["test"] == {4}


@pytest.mark.parametrize("erased", [False, True])
def test_a_copy_that_arrives_after_its_original_has_left_stays_out(project, erased):
    original, store = add_extracted(project, 0), Store(project.root)
    glimpses = store.array(GLIMPSES, original.video_digest)
    night(project, range(1, 4))
    set_state(project, original.key, "rejected", "opt_out")
    project.ledger.erasure.begin([original.key] * erased)
    pack(project)
    add_extracted(project, 20, body=original.body)
    store.add_array(GLIMPSES, add_extracted(project, 21).video_digest, glimpses)
    assert pack(project).duplicates == 2


@pytest.mark.parametrize(("split", "generation"), [("test", 1), ("train", 0)])
def test_a_release_that_holds_out_what_was_in_train_starts_a_generation(project, split, generation):
    copy = add_extracted(project, 0)
    night(project, range(1, 4))
    add_extracted(project, 9, body=copy.body, origin="release", split=split)
    assert pack(project).manifest.split_generation == generation


def test_any_damaged_byte_of_a_stored_array_is_harmless_or_found(tmp_path):
    store, rows = Store(tmp_path), np.float16([[1, 2], [3, 4]])
    store.add_array("recipe", "digest", rows)
    [path] = tmp_path.glob("features/*/*/*")
    whole, found = path.read_bytes(), 0
    for place in range(len(whole)):
        for content in (whole[:place], whole[:place] + b"\xfe" + whole[place + 1 :]):
            path.write_bytes(content)
            try:
                assert store.array("recipe", "digest").tolist() == rows.tolist()
            except DamagedFileError:
                found += 1
    assert found > len(whole)


def test_a_table_that_moves_an_article_to_test_starts_a_new_generation(project):
    night(project, range(5))
    add_extracted(project, 0, split="test")
    assert pack(project).manifest.split_generation == 1
    assert pack(project).manifest.split_generation == 1


def test_a_dataset_whose_articles_have_mostly_failed_is_left_as_it_is(project):
    night(project, range(3))
    set_all_states(project, "packed", "failed")
    with pytest.raises(UserError, match="features --retry"):
        pack(project)
    assert len(published(project.root)) == 3


def test_a_new_cover_keeps_what_was_made_of_the_video(project):
    article = add_extracted(project, 1)
    project.ledger.articles.offer(
        replace(article, raw_cover="/other.jpg", video_digest=None, cover_digest=None)
    )
    changed = project.ledger.articles.require(article.key)
    assert (changed.video_digest, changed.cover_digest) == (article.video_digest, None)
