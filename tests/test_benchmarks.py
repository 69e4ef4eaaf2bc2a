"""The table's arithmetic and the page that holds it. Nothing here is timed."""

from benchmarks.measuring import Cost
from benchmarks.page import INTRODUCTION, write_part
from benchmarks.table import Floor, Peer, Row, markdown


def test_a_row_shows_its_growth_and_a_missed_aim_in_bold():
    rows = [
        Row("read", 0.5, "MB", Cost(0.05), Peer("peer", Cost(0.1))),
        Row("read", 5, "MB", Cost(0.4, 120), Floor("floor", Cost(0.2)), "note"),
    ]
    assert list(markdown(rows))[2:] == [
        "| read | 0.5 MB | 50 ms |  |  | peer | 0.10 s | 2.00x as fast |  |",
        "| read | 5 MB | 0.40 s | 120 | 8.0x | floor | 0.20 s | **2.00x the floor** | note |",
    ]


def test_a_part_replaces_only_its_own_section(tmp_path):
    def section(name, figure):
        return f"## Title\n\nPart `{name}`.\n\n{figure}\n"

    for name, figure in (("report", 1), ("crawl", 2), ("report", 3)):
        write_part(tmp_path / "page.md", name, section(name, figure))
    expected = "\n".join([INTRODUCTION, section("crawl", 2), section("report", 3)])
    assert (tmp_path / "page.md").read_text() == expected
