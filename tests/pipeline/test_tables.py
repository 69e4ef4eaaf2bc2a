import csv
import io
import json
from contextlib import suppress
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import UserError
from pipeline.tables import (
    AmbiguousDateError,
    BadRow,
    Row,
    infer_date_order,
    parse_date,
    read_plain_tsv,
    read_table,
)
from pipeline.tables.delimited import MAX_CELL_CHARS
from pipeline.tables.reading import MAX_LINE_CHARS

CELLS = [{"id": "1", "full_text": "Kůň, a; b"}, {"id": "2", "full_text": "two"}]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def read(content, name="table.csv", **options):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_table(folder / name, **options))

    return read


def outline(rows):
    return [(row.line, row.cells["id"] if isinstance(row, Row) else "bad") for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        'id,full_text\n1,"Kůň, a; b"\n2,two\n',
        '\ufeffid,full_text\r\n1,"Kůň, a; b"\r\n2,two',
        'id,full_text\r1,"Kůň, a; b"\r2,two\r',
        'sep=;\nID ;Full Text;\n1;"Kůň, a; b";\n\n  \n2;two;\n;;\n',
        'id, fullText\n1, "Kůň, a; b"\n2, two\0 \n',
        "id\tfull-text\n1\tKůň, a; b\n2\ttwo\n",
        'Report,\n,\n# Exported today, at noon\nid,full_text\n1,"Kůň, a; b"\n2,two\n',
        '```csv\nid,full_text\n1,"Kůň, a; b"\n2,two\n```\n',
        'id,full_text\n1,"Kůň, a; b"\n\ufeffid,full_text\n2,two\n',
        '// note\n{"id": 1, "Full Text": "Kůň, a; b"},\n\n{"id": "2", "full_text": ["two"]}',
    ],
)
def test_every_way_of_saving_gives_the_same_cells(read, content):
    assert [row.cells for row in read(content)] == CELLS


def test_known_names_tell_the_header_from_a_title_with_commas(read):
    rows = read("News, spring, 2024\nid;title\n1;a\n", known=("id", "title"))
    assert rows == [Row(3, {"id": "1", "title": "a"})]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('id,t\n1,"a\nb"\n2,c\n', [(2, "1"), (4, "2")]),
        ("id,t\n1,a,b\n2\n3,c\n", [(2, "bad"), (3, "bad"), (4, "3")]),
        ('id,t\n1,"open\n2,b\n3,c\n', [(2, "bad"), (3, "2"), (4, "3")]),
        ('id,t\n1,"open\n2,b\n3,"c"\n', [(2, "bad"), (3, "2"), (4, "3")]),
        ('id,t,u\n1,"open,x\n2,b,x\n3,c,x"\n', [(2, "bad"), (3, "2"), (4, "3")]),
        ("id,t\n#1,a,b\n# A note\n#2,c\n", [(2, "bad"), (4, "#2")]),
        ('id\tt\n1\t"a\nb"\n2\tc\n', [(2, "1"), (4, "2")]),
        (b"id,t\n1,k\xf9\xf2\n2,b\n", [(2, "bad"), (3, "2")]),
        ('{"id": 1}\n{"id": \n[1]\n{"id": 4}\n', [(1, "1"), (2, "bad"), (3, "bad"), (4, "4")]),
        ('{"id": 1, "t": "\\ud83d"}\n{"id": 2}\n', [(1, "bad"), (2, "2")]),
    ],
)
def test_a_bad_row_costs_only_itself(read, content, expected):
    assert outline(read(content)) == expected


def test_quote_marks_that_chain_every_line_are_not_followed_again_from_each(read):
    rows = read("id,t,u\n" + '1","a\n' * 30_000 + "2,b,c\n")  # Quadratic would take minutes.
    assert outline(rows)[-2:] == [(30_001, "bad"), (30_002, "2")]


def test_a_pile_of_accents_is_refused_before_it_is_normalised(read):
    (row,) = read("id,t\n1,a" + "\u0301\u0316" * 400_000)
    assert "1,000 accents or symbols in a row" in row.problem


def test_quote_marks_in_an_unquoted_tsv_are_text(read):
    texts = ['"Never" he said', '"Left open', "plain", 'closed"']
    rows = read("id\tt\n" + "".join(f"{n}\t{text}\n" for n, text in enumerate(texts)))
    assert [row.cells["t"] for row in rows] == texts


def test_a_plain_tsv_has_no_header_and_no_quoting(tmp_path):
    (tmp_path / "plain.tsv").write_text('1\t"Quoted"\n2\n')
    good, bad = read_plain_tsv(tmp_path / "plain.tsv", ("id", "t"))
    assert good == Row(1, {"id": "1", "t": '"Quoted"'})
    assert str(bad).startswith("line 2: 2 cells expected, 1 found")


def test_a_plain_tsv_that_a_spreadsheet_saved_gives_the_same_text(tmp_path):
    texts = ['He said "no".', '"Yes" or "no"']
    with (tmp_path / "plain.tsv").open("w", newline="") as file:
        csv.writer(file, delimiter="\t").writerow(texts)
        file.write("\t".join(texts))
    rows = read_plain_tsv(tmp_path / "plain.tsv", ("a", "b"))
    assert [list(row.cells.values()) for row in rows] == [texts, texts]


def test_missing_json_values_are_empty_cells(read):
    assert read('{"a": null, "b": NaN}') == [Row(1, {"a": "", "b": ""})]


@pytest.mark.parametrize("encoding", ["cp1250", "utf-16"])
def test_another_encoding_is_read_when_named(read, encoding):
    assert read("id,t\n1,Kůň\n".encode(encoding), encoding=encoding)[0].cells["t"] == "Kůň"


def test_the_limit_on_a_cell_is_inclusive(read):
    fits, over = read(f"id,t\n1,{'x' * MAX_CELL_CHARS}\n2,{'x' * (MAX_CELL_CHARS + 1)}\n")
    assert len(fits.cells["t"]) == MAX_CELL_CHARS
    assert "limit of 1,000,000 characters" in over.problem


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("just words\n", {}, "no row of column names"),
        ('[\n  {"id": 1}\n]', {}, "not one object a line"),
        ("id,t\n".encode("utf-16"), {}, "--encoding utf-16"),
        ("id,t\n", {"encoding": "klingon"}, "unknown encoding"),
        ("PK", {"name": "table.XLSX"}, "save it as CSV"),
        ("id,t,ID\n", {"known": ["id"]}, "two columns are id"),
        pytest.param("x" * (MAX_LINE_CHARS + 1), {}, "line 1: longer than", id="endless"),
    ],
)
def test_what_is_no_table_is_refused(read, content, options, message):
    with pytest.raises(UserError, match=message):
        read(content, **options)


@pytest.mark.parametrize(("name", "message"), [("absent.csv", "No such file"), (".", "not a file")])
def test_only_a_file_is_read(tmp_path, name, message):
    with pytest.raises(UserError, match=message):
        next(read_table(tmp_path / name))


prose = st.text('ab ,;"\nž中', max_size=12).map(lambda text: f"x{text}".strip())


@given(st.lists(st.tuples(prose, prose), min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_what_csv_and_json_write_is_read_back(read, pairs, delimiter):
    records = [{"one": one, "two": two} for one, two in pairs]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("one", "two"), *pairs])
    assert [row.cells for row in read(text.getvalue())] == records
    assert [row.cells for row in read("\n".join(map(json.dumps, records)))] == records


@given(st.binary(max_size=40) | st.text('a,"\r\n\t#\0', max_size=40).map(str.encode))
def test_any_bytes_give_rows_in_order_of_line(read, junk):
    rows = read(b"id,t\n" + junk, known=("id", "t"))
    assert all(isinstance(row, Row | BadRow) for row in rows)
    assert [row.line for row in rows] == sorted({row.line for row in rows})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-02-01", "2024-02-01T00:00:00"),
        ("2024-02-01 09:30:00Z", "2024-02-01T09:30:00+00:00"),
        ("2024-02-01T09:30:00+0530", "2024-02-01T09:30:00+05:30"),
        ("2024-02-01 09:30:00 UTC", "2024-02-01T09:30:00+00:00"),
        ("20240201", "2024-02-01T00:00:00"),
        ("20240201093000", "2024-02-01T09:30:00"),
        ("2024/2/1 9:30", "2024-02-01T09:30:00"),
        ("1. 2. 2024", "2024-02-01T00:00:00"),
        ("1.2.2024 10.30", "2024-02-01T10:30:00"),
        ("31/01/2024 09:30", "2024-01-31T09:30:00"),
        ("1/31/24 2:30 PM", "2024-01-31T14:30:00"),
        ("02/02/2024", "2024-02-02T00:00:00"),
        ("1-Feb-24", "2024-02-01T00:00:00"),
        ("Thu, 01 Feb 2024 09:30:00 EST", "2024-02-01T09:30:00-05:00"),
        ("3. listopadu 2024", "2024-11-03T00:00:00"),
        ("March 5, 2024 10:30:15,5", "2024-03-05T10:30:15.500000"),
        ("3 listopada 2024", "2024-11-03T00:00:00"),
        ("3. listopada 2024.", "2024-10-03T00:00:00"),
        ("2024年2月1日", "2024-02-01T00:00:00"),
        ("45323,5", "2024-02-01T12:00:00"),
        ("1706779800", "2024-02-01T09:30:00+00:00"),
        ("1706779800000", "2024-02-01T09:30:00+00:00"),
    ],
)
def test_dates_are_read_however_they_are_written(text, expected):
    assert parse_date(text).isoformat() == expected


@pytest.mark.parametrize(
    "text",
    [
        *("", "yesterday", "2024", "2024-13-01", "31/02/2024", "24-01-02", "1 May 2024 25:00"),
        *("0001-01-01", "9999-12-31"),
    ],
)
def test_no_date_is_made_up(text):
    with pytest.raises(ValueError, match="is not a date"):
        parse_date(text)


@given(
    st.datetimes(datetime.fromisoformat("1970-01-01"), datetime.fromisoformat("2068-01-01")),
    st.sampled_from(
        ["%a, %d %b %Y %H:%M:%S +0530", "%B %d, %Y %I:%M:%S %p", "%m/%d/%y %I:%M:%S.%f %p", "%c"]
    ),
)
def test_a_clock_is_read_as_strptime_reads_it(moment, form):
    text = moment.strftime(form)
    expected = datetime.strptime(text, form.replace("+0530", "%z"))  # noqa: DTZ007
    assert parse_date(text, "month-first").isoformat() == expected.isoformat()


@given(st.lists(st.sampled_from([*"0139:./-+ TZ", "2024", "12", "May", "PM", "٣"]), max_size=12))
def test_any_text_is_a_date_of_our_times_or_a_value_error(pieces):
    with suppress(ValueError):
        assert 1800 <= parse_date("".join(pieces)).year < 2200


def test_an_ambiguous_date_is_not_guessed():
    with pytest.raises(AmbiguousDateError, match="could be 2024-02-01 or 2024-01-02"):
        parse_date("01/02/2024")


@given(st.dates(date(1970, 1, 1), date(2068, 1, 1)), st.sampled_from(["%Y", "%y"]))
def test_a_named_order_reads_every_day(day, year):
    midnight = datetime.fromisoformat(day.isoformat())
    assert parse_date(day.strftime(f"%d/%m/{year}"), "day-first") == midnight
    assert parse_date(day.strftime(f"%m/%d/{year}"), "month-first") == midnight


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (["01/02/2024", "13/02/2024"], "day-first"),
        (["01/02/2024", "02/13/2024"], "month-first"),
        (["01/02/2024", "12/12/2024", "2024-02-13", ""], None),
        (["13/02/2024", "02/13/2024"], None),
    ],
)
def test_a_column_settles_the_order_only_if_it_agrees(column, expected):
    assert infer_date_order(column) == expected
