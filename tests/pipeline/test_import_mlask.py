import pytest

from pipeline.errors import UserError
from pipeline.project import open_project
from tests.support.small_table import import_path

BODY = '"Příliš žluťoučký kůň, řekl starosta.'


def line(number, day):
    return f"{number}\t{day}\tTitulek {number}\t{BODY}\tPerex {number}\n"


def lay_out(root, texts):
    media = {"video_mp4/2/00417.mp4": "", "video_mp4/s3d/2/00417.npy": "", "image_jpeg/417.JPG": ""}
    for name, content in (media | {f"text_data/{n}": text for n, text in texts.items()}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content, encoding="utf-8")
    return root


@pytest.fixture
def take(tmp_path):
    def take(path):
        with open_project(tmp_path / "data", mode="create") as project:
            summary = import_path(project, path)
            return summary, {a.source_id: a for a in project.ledger.articles.in_state("fetched")}

    return take


@pytest.mark.parametrize("named", ["", "mlask", "mlask/text_data", "mlask/text_data/dev_mms.tsv"])
def test_the_release_is_taken_as_published(take, tmp_path, named):
    texts = {
        "train_mms.tsv": line(417, "2022-01-05 10:00:00"),
        "dev_mms.tsv": "id\tdate\theadline\tarticle\tabstract\n" + line(0, "2021-02-01"),
        "test_mms.tsv": line(5, "2021-08-01"),
    }
    root = lay_out(tmp_path / "mlask", texts)
    summary, articles = take(tmp_path / named)
    article = articles["417"]
    assert summary.problems == []
    assert {n: a.split for n, a in articles.items()} == {"417": "train", "0": "dev", "5": "test"}
    assert (article.origin, article.site_language) == ("release", "cs")
    assert (article.title, article.body, article.abstract) == ("Titulek 417", BODY, "Perex 417")
    assert article.raw_video == str(root / "video_mp4/2/00417.mp4")
    assert article.raw_cover == str(root / "image_jpeg/417.JPG")
    assert str(root / "video_mp4/0/00005.mp4") in summary.absent_files
    assert take(root)[0].outcomes == {"unchanged": 3}


def test_one_text_file_is_split_at_the_dates_of_the_paper(take, tmp_path):
    days = ["2020-12-31 23:59:59", "2021-01-01", "2021-06-30", "2021-07-01"]
    text = "".join(line(number, day) for number, day in enumerate(days))
    _, articles = take(lay_out(tmp_path / "mlask", {"all.tsv": text}))
    assert [articles[str(n)].split for n in range(4)] == ["train", "dev", "dev", "test"]


def test_a_first_line_with_a_bad_id_is_not_taken_for_a_header(take, tmp_path):
    text = "".join(line(number, "2020-01-01") for number in ("n/a", "9" * 5000, "417.0"))
    summary, articles = take(lay_out(tmp_path / "mlask", {"train_mms.tsv": text}))
    assert (len(summary.problems), list(articles)) == (2, ["417"])


def test_links_that_lead_back_up_are_followed_once(take, tmp_path):
    root = lay_out(tmp_path / "mlask", {"train_mms.tsv": line(417, "2020-01-01")})
    for name in "01":
        (root / "video_mp4" / name).symlink_to(".")
    assert take(root)[1]["417"].raw_video == str(root / "video_mp4/2/00417.mp4")


def test_another_folder_is_refused(take, tmp_path):
    with pytest.raises(UserError, match="To import a table, name the file"):
        take(tmp_path)
