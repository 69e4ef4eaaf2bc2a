"""The report stage: one HTML file, with nothing outside it, that shows what DATA holds."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from extractors.hardware import usable_cores
from pipeline.project import Project
from pipeline.review.archive import Archive
from pipeline.review.outputs import System, read_system
from pipeline.review.report.funnel import duplicates, funnel
from pipeline.review.report.gallery import gallery
from pipeline.review.report.nights import latest_nights
from pipeline.review.report.statistics import statistics
from pipeline.review.templating import render
from pipeline.rules import count_words
from pipeline.stages.output_paths import check_output_path
from pipeline.store import Store
from pipeline.training.runs import list_runs
from shards import SPLITS, Dataset
from shards.atomic import write_atomically
from shards.reader import MANIFEST

GALLERY_SIZE = 8


def report(
    project: Project,
    out: Path | None = None,
    *,
    samples: int = GALLERY_SIZE,
    config_file: Path | None = None,
) -> Path:
    """Write the report, by default as DATA/report.html, with `samples` in its gallery."""
    out = out or project.report_file
    check_output_path(out, "--out", project.root, config_file=config_file, is_report=True)
    ledger = project.ledger
    archive = Archive(project.root, ledger, Store(project.root))
    dataset = Dataset(project.dataset_dir) if (project.dataset_dir / MANIFEST).exists() else None
    entries = {split: dataset.entries(split) for split in SPLITS} if dataset else {}
    system = _latest_system(project)
    with ThreadPoolExecutor(usable_cores()) as decoders:
        page = render(
            "report/page.html",
            # First, so that its videos are decoded while the rest is worked out.
            gallery=dataset and gallery(dataset, entries, archive, system, samples, decoders),
            name=project.root.name,
            written=datetime.now(UTC),
            manifest=dataset and dataset.manifest,
            funnel=funnel(ledger),
            duplicates=duplicates(ledger),
            statistics=statistics(entries, archive, count_words),
            system=system,
            nights=latest_nights(project.root / "nights"),
        )
    write_atomically(out, page.encode(errors="replace"))
    return out


def _latest_system(project: Project) -> System | None:
    """The latest run that has outputs, or else the latest that could have."""
    runs = [run for run in list_runs(project.runs_dir) if run.record.settings.task != "retrieval"]
    evaluated = (system for system in map(read_system, reversed(runs)) if system.outputs)
    return next(evaluated, None) or (read_system(runs[-1]) if runs else None)
