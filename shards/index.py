"""The Parquet index: where each sample lies, and the metadata worth filtering on."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self
from zlib import crc32

from pydantic_core import to_json

from shards.sample import Sample


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """One row of the index. The sample's tar members are `size` bytes from `offset` of `shard`."""

    key: str
    shard: str
    offset: int
    size: int
    crc32: int
    source_id: str
    url: str | None
    site: str | None
    language: str | None
    published: str
    title: str
    duration_s: float
    abstract_chars: int
    body_chars: int
    transcript_chars: int | None  # None where there is no transcript, 0 where nobody speaks.
    best_frame: int | None
    best_label: float | None

    @classmethod
    def describe(cls, sample: Sample, blocks: bytes, *, shard: str, offset: int) -> Self:
        metadata = sample.metadata
        labels = sample.arrays.get("labels")
        return cls(
            shard=shard,
            offset=offset,
            size=len(blocks),
            crc32=crc32(blocks),
            abstract_chars=len(metadata.abstract or ""),
            body_chars=len(metadata.body or ""),
            transcript_chars=None if metadata.transcript is None else len(metadata.transcript),
            best_label=None if labels is None else float(labels.max()),
            **metadata.model_dump(exclude={"abstract", "body", "transcript"}),
        )


def encode_part(entries: Sequence[Entry]) -> bytes:
    import pyarrow as pa
    import pyarrow.json as pj
    import pyarrow.parquet as pq

    # Explicit types, so that a column of nulls agrees with the other parts.
    types: dict[object, Any] = {str: pa.string(), int: pa.int64(), float: pa.float64()}
    types |= {plain | None: types[plain] for plain in (str, int, float)}
    schema = pa.schema((field.name, types[field.type]) for field in fields(Entry))
    # Through JSON, because `pa.array` imports pandas where that is installed, for half a second.
    lines = b"\n".join(map(to_json, entries))
    table = pj.read_json(
        pa.BufferReader(lines),
        pj.ReadOptions(use_threads=False, block_size=len(lines) + 1),
        pj.ParseOptions(explicit_schema=schema),
    )
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True)
    return sink.getvalue().to_pybytes()


def read_entries(part: bytes) -> list[Entry]:
    """Raises ValueError."""
    return [Entry(**row) for row in _rows(part, [field.name for field in fields(Entry)])]


def read_keys(part: bytes, shard_path: str) -> list[str]:
    """Raises ValueError, also if `part` is not the index part of `shard_path`."""
    rows = _rows(part, ["key", "shard"])
    if {row["shard"] for row in rows} != {shard_path}:
        raise ValueError(f"the index part does not describe {shard_path}")
    return [row["key"] for row in rows]


def _rows(part: bytes, columns: list[str]) -> list[dict[str, Any]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(part), page_checksum_verification=True)
        return file.read(columns, use_threads=False).select(columns).to_pylist()
    except (pa.ArrowException, OSError, KeyError) as error:
        raise ValueError(error) from error
