"""Opens a table and hands its lines to the reader of its format."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from pipeline.errors import UserError
from pipeline.tables.delimited import find_header, read_delimited, read_unquoted
from pipeline.tables.json_lines import read_json_lines
from pipeline.tables.rows import BadRow, Row, is_aside

DEFAULT_ENCODING = "utf-8-sig"
MAX_HEADER_LINE = 50
MAX_LINE_CHARS = 10_000_000

_FORMATS = "CSV, TSV or JSON Lines"
_BINARY_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".zip", ".gz", ".tar")


def read_table(
    path: Path, *, known: Collection[str] = (), encoding: str = DEFAULT_ENCODING
) -> Iterator[Row | BadRow]:
    """Stream the rows of a table, whose format is told by its content.

    Column names are in lower case, with `_` between words. Those in `known` tell the header from
    titles above it. Raises UserError if the file is no table.
    """
    lines = _read_lines(path, encoding)
    head = list(islice(lines, MAX_HEADER_LINE))
    content = [text.strip() for text in head if text.strip() and not is_aside(text)]
    if not content:
        raise UserError(f"{path} is empty.")
    if content[0].count("\0") > len(content[0]) // 4:
        raise UserError(
            f"{path} is not UTF-8 text. If it is Excel's or PowerShell's \"Unicode\", "
            f"pass --encoding utf-16; otherwise save it as {_FORMATS}."
        )
    if content[0].startswith(("[{", '["')) or content[0] in ("[", "{"):
        raise UserError(
            f"{path} is JSON, but not one object a line. Convert an array with: jq -c '.[]' FILE"
        )
    if content[0].startswith("{") or path.suffix.lower() in (".jsonl", ".ndjson"):
        yield from read_json_lines(chain(head, lines))
        return
    header = find_header(head, known)
    if header is None:
        raise UserError(
            f"{path} has no row of column names in its first {MAX_HEADER_LINE} lines. "
            f"A table is {_FORMATS}."
        )
    if twice := [name for name in known if header.names.count(name) > 1]:
        raise UserError(f"{path}, line {header.line}: two columns are {twice[0]}. Rename one.")
    yield from read_delimited(chain(head[header.line :], lines), header)


def read_plain_tsv(
    path: Path, columns: Sequence[str], *, encoding: str = DEFAULT_ENCODING
) -> Iterator[Row | BadRow]:
    """Stream a tab-separated file that has no header, and in which quote marks are text."""
    return read_unquoted(_read_lines(path, encoding), columns)


def _read_lines(path: Path, encoding: str) -> Iterator[str]:
    if path.suffix.lower() in _BINARY_SUFFIXES:
        raise UserError(f"{path} is not a text table. Unpack it, or save it as {_FORMATS}.")
    if path.exists() and not path.is_file():  # A pipe could not be read a second time.
        raise UserError(f"{path} is not a file. Name a table that is saved as {_FORMATS}.")
    try:
        # A byte that does not decode spoils its own row only: `make_row` finds it.
        with path.open(encoding=encoding, errors="surrogateescape", newline="") as file:
            for line, text in enumerate(iter(lambda: file.readline(MAX_LINE_CHARS + 1), ""), 1):
                if len(text) > MAX_LINE_CHARS:
                    raise UserError(
                        f"{path}, line {line}: longer than the limit of {MAX_LINE_CHARS:,} "
                        f"characters. A table is {_FORMATS}, with one article a row."
                    )
                yield text
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except (LookupError, UnicodeError) as error:
        raise UserError(f"Cannot read {path} as {encoding}: {error}. Check --encoding.") from error
