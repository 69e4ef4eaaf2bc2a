"""Checks every kept snapshot, and tells the ledger which shards the next `pack` must repair."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.errors import UserError
from pipeline.ledger import Ledger
from pipeline.ledger.database import FORMAT
from pipeline.ledger.inspection import read_format
from pipeline.progress import progress
from pipeline.project import DATASET, LEDGER, has_ledger, open_project
from pipeline.stages.repair import request_repair
from shards import Dataset, DatasetError, Manifest, Shard
from shards.reader import MANIFEST, Folder, snapshot_path
from shards.recovery import is_tar_intact
from shards.s3 import SCHEME
from shards.snapshots import read_snapshots
from shards.verify import verify_shards
from shards.writer import readable_manifest

MAX_LISTED_NAMES = 5


@dataclass(slots=True)
class _Findings:
    summaries: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    repairable_paths: set[str] = field(default_factory=set)


@dataclass(frozen=True, slots=True)
class _RepairSources:
    """What `pack` repairs from: the features of the ledger's spans, and intact local tars."""

    root: Path
    span_paths: set[str]

    def can_repair(self, shard: Shard) -> bool:
        return shard.path in self.span_paths or is_tar_intact(self.root, shard.path)


def verify_dataset(data: Path) -> str:
    """What was checked; a DatasetError names every damage, and every unfinished erasure.

    DATA needs no ledger, and may be the `s3://` address of a dataset. If it remembers a
    `storage.dataset`, that is checked too.
    """
    findings = _Findings()
    if data.parts[:1] == ("s3:",):  # A Path keeps only one of the two slashes.
        _check_snapshots(Folder(SCHEME + "/".join(data.parts[1:])), None, findings)
    elif has_ledger(data):
        _check_data(data, findings)
    else:
        _check_snapshots(Folder(data / DATASET), None, findings)
    if findings.problems:
        raise DatasetError("\n".join(findings.problems))
    return "\n".join(findings.summaries)


def _check_data(data: Path, findings: _Findings) -> None:
    with closing(Ledger(data / LEDGER)) as ledger:
        pending_keys = sorted(ledger.erasure.pending())
        sources = _RepairSources(data / DATASET, {span.shard.path for span in ledger.spans.all()})
        address = (ledger.recall("settings") or {}).get("storage", {}).get("dataset")
    if pending_keys:
        findings.problems.append(
            "An erasure is unfinished, so these articles may still be published or stored: "
            f"{_format_names(pending_keys)}. Run `newsreel pack` to finish it, after freeing space "
            "if the disk is full."
        )
    for root in filter(None, (data / DATASET, address)):
        _check_snapshots(Folder(root), sources, findings)
    if findings.repairable_paths:
        try:
            _record_damage(data, findings.repairable_paths)
        except (UserError, sqlite3.OperationalError) as error:
            findings.problems.append(
                f"The damage could not be recorded for `newsreel pack` ({str(error).rstrip('.')}). "
                "Run `newsreel verify` again when DATA is writable."
            )


def _record_damage(data: Path, shard_paths: set[str]) -> None:
    if read_format(data / LEDGER) == FORMAT:
        with closing(Ledger(data / LEDGER)) as ledger:
            request_repair(ledger, shard_paths)
    else:  # A reader would write to a temporary copy, and only a writer may migrate the ledger.
        with open_project(data, command=None) as project:
            request_repair(project.ledger, shard_paths)


def _check_snapshots(reader: Folder, sources: _RepairSources | None, findings: _Findings) -> None:
    current, snapshots = readable_manifest(reader.root), read_snapshots(reader.root)
    findings.problems += _describe_damaged_manifests(reader, current, snapshots)
    users = _map_shards_to_snapshots(current, snapshots)
    damage = {}
    with progress("Verifying", "MB", sum(shard.bytes for shard in users) / 1e6) as advance:
        for shard, problem in verify_shards(reader, list(users)):
            advance(shard.bytes / 1e6)
            if problem:
                damage[shard] = problem
    if damage:  # A concurrent writer may have pruned or replaced a shard.
        users = _map_shards_to_snapshots(
            readable_manifest(reader.root), read_snapshots(reader.root)
        )
        damage = {shard: problem for shard, problem in damage.items() if shard in users}

    where = "" if isinstance(reader.root, Path) else f" in {reader.root}"
    if not damage:
        scope = f", across {len(snapshots):,} snapshots" if len(snapshots) > 1 else ""
        findings.summaries.append(f"{current}. All {len(users):,} shards{where} are whole{scope}.")
        return
    repairable = [shard for shard in damage if sources and sources.can_repair(shard)]
    findings.repairable_paths.update(shard.path for shard in repairable)
    lines = [f"{len(damage):,} of {len(users):,} shards{where} are damaged."]
    if repairable:
        lines += ["`newsreel pack` repairs these:", *(f"  {damage[each]}" for each in repairable)]
    if lost := [shard for shard in damage if shard not in repairable]:
        lines.append(
            "`newsreel pack` cannot repair these, which only old snapshots use. Restore the files "
            "from a copy, or unpin and prune the snapshots:"
            if sources
            else "There is no ledger here to repair these from. Restore the files from a copy:"
        )
        lines += [f"  {damage[each]} (snapshots: {_format_names(users[each])})" for each in lost]
    findings.problems.append("\n".join(lines))


def _describe_damaged_manifests(
    reader: Folder, current: Manifest | None, snapshots: dict[str, Manifest | None]
) -> list[str]:
    problems = []
    if current is None:
        try:
            Dataset(reader.root)
        except DatasetError as error:
            problems.append(str(error))
        else:
            problems.append(
                f"{reader.root}/{MANIFEST} is damaged. `newsreel pack` writes it again."
            )
    for name in (name for name, manifest in snapshots.items() if manifest is None):
        remedy = (
            "`newsreel pack` writes it again."
            if current and name == current.snapshot
            else "Restore it from a copy, or delete it; until then no snapshot is pruned."
        )
        problems.append(f"{reader.root}/{snapshot_path(name)} is damaged. {remedy}")
    return problems


def _map_shards_to_snapshots(
    current: Manifest | None, snapshots: dict[str, Manifest | None]
) -> dict[Shard, list[str]]:
    users: dict[Shard, list[str]] = {}
    for manifest in filter(None, (*snapshots.values(), current)):
        for shard in manifest.shards:
            users.setdefault(shard, []).append(manifest.snapshot)
    return users


def _format_names(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    omitted_count = len(names) - MAX_LISTED_NAMES
    listed = ", ".join(names[:MAX_LISTED_NAMES])
    return f"{listed} and {omitted_count:,} more" if omitted_count > 0 else listed
