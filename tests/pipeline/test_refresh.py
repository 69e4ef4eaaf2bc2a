"""Nights against a loopback site that changes, with and without faults."""

import json
import os
import random
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from shards import Dataset, verify
from tests.support.command import items, newsreel
from tests.support.corpus import QUICK, prose, published, shots_video, stamps
from tests.support.media import cut_frame
from tests.support.site import LocalSite, Reply, links_html

SETTINGS = [*QUICK, "--set", "crawl.delay_s=0"]
OPT_OUT = {"X-Robots-Tag": "noai"}


@pytest.fixture
def site():
    with LocalSite() as site:
        yield site


@pytest.fixture(scope="module")
def post(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media")

    def post(site, day, *, footage=None, lastmod=None, **parts):
        video = folder / f"{footage or day}.mp4"
        if not video.exists():
            cut_frame(shots_video(video, footage or day), 1, video.with_suffix(".jpg"))
        story = {
            "video": video.read_bytes(),
            "cover": video.with_suffix(".jpg").read_bytes(),
            "published": f"2024-05-{day:02}T10:00:00+00:00",
            "abstract": prose(20, day),
            "paragraphs": [prose(40, day), prose(41, day)],
        }
        return site.publish(f"/news/{day}", lastmod=lastmod, **story | parts)

    return post


def refresh(site, data, *options, **more):
    return newsreel("refresh", "--site", site.url, "--data", data, *SETTINGS, *options, **more)


def start_refresh(site, data):
    command = ["-m", "pipeline", "refresh", "--site", site.url, "--data", str(data), *SETTINGS]
    return psutil.Popen(
        [sys.executable, *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )


def last_night(data):
    return json.loads(max(data.glob("nights/*.json")).read_text())


def assert_whole(data):
    if (data / "dataset/manifest.json").exists():
        assert not any(problem for _, problem in verify(Dataset(data / "dataset")))


def decoders_of(run):
    with suppress(psutil.NoSuchProcess):
        return [child for child in run.children(recursive=True) if "rawvideo" in child.cmdline()]
    return []


def wait_for_decoder(run):
    while not (decoders := decoders_of(run)):
        assert run.poll() is None, run.stderr.read()
        time.sleep(0.005)
    return decoders


@pytest.mark.slow
def test_a_night_adds_what_is_new_and_erases_an_opt_out_after_its_grace(site, post, tmp_path):
    urls = [post(site, day) for day in (1, 2, 3)]
    refresh(site, tmp_path, "--set", "refresh.drop_raw_video=true")
    assert (len(list(tmp_path.glob("raw/*/*.mp4"))), len(published(tmp_path))) == (0, 3)
    old_shards = stamps(tmp_path / "dataset/shards")

    site.requests.clear()
    urls.append(post(site, 4))
    post(site, 1, headers=OPT_OUT, lastmod="2030-01-01")
    result = newsreel("refresh", "--data", tmp_path, "--set", "crawl.delay_s=0", check=False)
    assert "The snapshot lost 1 of its 3 samples: 1 rejected (noai)" in result.stderr
    assert (site.paths(".mp4"), published(tmp_path).keys()) == (["/news/4.mp4"], set(urls[1:]))
    assert old_shards.items() <= stamps(tmp_path / "dataset/shards").items()
    assert os.path.exists(video := items(tmp_path)[urls[0]]["video"])  # noqa: PTH110
    night = last_night(tmp_path)
    assert (night["exit_code"], night["extracted"], night["sites"][site.name]["new"]) == (3, 1, 1)
    assert "1 extracted" in max(tmp_path.glob("nights/*.log")).read_text()

    site.down = True
    result = refresh(site, tmp_path, "--set", "refresh.opt_out_grace_days=0", check=False)
    assert (result.returncode, f"error: {site.name}: " in result.stderr) == (1, True)
    assert last_night(tmp_path)["erased"] == 0  # An outage confirms no opt-out.

    site.down = False
    refresh(site, tmp_path, "--set", "refresh.opt_out_grace_days=0")
    assert (published(tmp_path).keys(), last_night(tmp_path)["erased"]) == (set(urls[1:]), 1)
    assert video not in map(str, stamps(tmp_path))
    assert not [path for path in stamps(tmp_path) if prose(40, 1).encode() in path.read_bytes()]


@pytest.mark.slow
def test_a_removed_article_leaves_no_version_behind_and_never_returns(site, post, tmp_path):
    url = post(site, 1)
    refresh(site, tmp_path)
    post(site, 2)
    post(site, 1, footage=9, video_url=f"{site.url}/news/1.mp4?cut=2", lastmod="2030-01-01")
    refresh(site, tmp_path)
    newsreel("remove", f"{url}?utm_source=mail", "--data", tmp_path)
    site.requests.clear()
    post(site, 1, title="Still here", lastmod="2031-01-01")
    refresh(site, tmp_path)
    assert (items(tmp_path)[url]["state"], site.paths(".mp4")) == ("removed", [])
    left = [len(list(tmp_path.glob(f))) for f in ("raw/*/*.*", "videos/*/*.mp4", "covers/*/*")]
    assert left == [2, 1, 1]


@pytest.mark.slow
def test_a_collapsed_site_has_its_own_exit_code_and_the_others_are_published(site, post, tmp_path):
    for day in range(1, 7):
        post(site, day)
    refresh(site, tmp_path)
    for day in range(1, 31):
        site[f"/news/{day}"], site.listed[f"/news/{day}"] = links_html(), "2030-01-01"
    with LocalSite() as other:
        url = post(other, 20)
        result = refresh(site, tmp_path, "--site", other.url, check=False)
    assert (result.returncode, last_night(tmp_path)["exit_code"]) == (3, 3)
    assert f"the yield of {site.name} collapsed" in result.stderr
    assert len(published(tmp_path)) == 7
    assert url in published(tmp_path)


@pytest.mark.slow
def test_only_a_live_run_blocks_the_next_and_ctrl_c_leaves_no_process(site, post, tmp_path):
    for day in range(1, 5):
        post(site, day)
    run = start_refresh(site, tmp_path)
    decoders = wait_for_decoder(run)
    run.suspend()
    assert "in progress" in refresh(site, tmp_path, check=False).stderr
    run.kill()
    run.wait()

    for day in range(5, 9):
        post(site, day)
    run = start_refresh(site, tmp_path)
    decoders += wait_for_decoder(run)
    run.send_signal(signal.SIGINT)
    assert b"Traceback" not in run.communicate(timeout=60)[1]
    assert run.returncode == 130
    psutil.wait_procs(decoders, timeout=5)
    assert not [each for each in decoders if each.is_running() and each.status() != "zombie"]
    assert "failed" not in {item["state"] for item in items(tmp_path).values()}


def kill_at_random(site, data, chance):
    """Kill runs at seeded points: after so many files have appeared, which spans all stages."""
    for _ in range(30):
        seen, wanted = stamps_now(data), chance.randint(1, 9)
        run = start_refresh(site, data)
        while run.poll() is None and len(stamps_now(data) - seen) < wanted:
            time.sleep(0.002)
        with suppress(psutil.NoSuchProcess):
            run.kill()
        run.communicate()
        assert_whole(data)
        if run.returncode == 0:
            return


def stamps_now(data):
    folders = ("raw", "videos", "covers", "features", "dataset")
    return {name for folder in folders for _, _, names in os.walk(data / folder) for name in names}


@pytest.mark.slow
def test_three_faulty_nights_end_as_one_clean_run_on_the_final_site(site, post, tmp_path):
    data, chance, trained = tmp_path / "nights", random.Random(0), set()

    def finish_night():
        refresh(site, data)
        newsreel("verify", "--data", data)
        splits = {url: sample["split"] for url, sample in published(data).items()}
        assert all(splits.get(url, "train") == "train" for url in trained)
        trained.update(url for url, split in splits.items() if split == "train")

    # Kills at every stage, and a connection that is cut.
    for day in (5, 6, 7, 8):
        post(site, day)
    whole = site.pages["/news/6.mp4"]
    site["/news/6.mp4"] = Reply(whole, cut_after=len(whole) // 2)
    kill_at_random(site, data, chance)
    site["/news/6.mp4"] = whole
    finish_night()

    # A correction, reused footage and an old article; no room to write, and a decoder that dies.
    post(site, 5, title="A corrected title", lastmod="2030-01-01")
    post(site, 9, footage=7)
    post(site, 2)
    post(site, 10)
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))  # noqa: E731
    assert refresh(site, data, check=False, preexec_fn=limit).returncode == 1
    assert (
        "disk is full" in refresh(site, data, "--set", "crawl.min_free_mb=1e12", check=False).stderr
    )
    assert_whole(data)
    run = start_refresh(site, data)
    wait_for_decoder(run)[0].kill()
    assert run.wait() == 0
    finish_night()

    # An opt-out, the earlier original of a packed article, damaged files, and more kills.
    post(site, 6, headers=OPT_OUT, lastmod="2030-01-02")
    post(site, 1, footage=8)
    post(site, 11)
    for path in (
        *data.glob("features/s3d*/*/*.npz"),
        data / "dataset" / Dataset(data / "dataset").manifest.shards[-1].path,
    ):
        path.write_bytes(path.read_bytes()[:-100])
    assert newsreel("verify", "--data", data, check=False).returncode == 1
    newsreel("features", "--data", data)
    kill_at_random(site, data, chance)
    (data / "nights/.summary.part").touch()  # As a kill leaves it, which only some runs do.
    finish_night()

    refresh(site, tmp_path / "clean")
    nights, clean = (
        {url: sample | {"split": None} for url, sample in published(folder).items()}
        for folder in (data, tmp_path / "clean")
    )
    assert sorted(int(url.rpartition("/")[2]) for url in clean) == [1, 2, 5, 7, 10, 11]
    assert nights == clean
    assert not list(data.rglob("*.part"))
