"""The whole job on a sample site: crawl, extract, pack, train and report."""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from extractors.checkpoints import appearing_whole
from extractors.errors import MissingWeightsError
from extractors.hardware import count_gpus
from extractors.weights import PUBLIC, UNTRAINED, find_extractor
from pipeline.config import load_config
from pipeline.demo.site import serving, write_site
from pipeline.errors import UserError
from pipeline.project import Project, has_ledger, open_project
from pipeline.stages.crawl import crawl
from pipeline.stages.evaluate import evaluate
from pipeline.stages.features import features
from pipeline.stages.report import report
from pipeline.stages.status import status
from pipeline.stages.train import train

log = logging.getLogger(__name__)

SITE = "sample-site"


def demo(
    data: Path,
    config_file: Path | None = None,
    overrides: Sequence[str] = (),
    *,
    device: str = "auto",
    footage: Path | None = None,
) -> str:
    """Run the demo in DATA, or go on with the one that is there, and return its summary."""
    overrides = ["crawl.delay_s=0", "train.preset=demo", *overrides]
    count_gpus(device)
    if has_ledger(data, is_required=True) and not (data / SITE).is_dir():
        raise UserError(
            f"{data} holds a real dataset. Give the demo a folder of its own with --data."
        )
    if (data / SITE).is_dir() and footage:
        raise UserError(
            f"{data} holds a demo already. Delete it, or name a new folder with --data."
        )
    overrides += _untrained_where_missing(config_file, overrides)
    if not (data / SITE).is_dir():
        log.info("1/4 Making a sample site")
        with appearing_whole(data / SITE) as folder:
            write_site(folder, footage)

    with open_project(data, config_file, overrides, mode="create") as project:
        log.info("2/4 Crawling it")
        _crawl(project)
        log.info("3/4 Filtering, extracting and packing")
        log.info("%s", features(project, device))
        log.info("4/4 Training briefly")
        trained = train(project.root, project.config, device)
        evaluate(project.root, project.config, device)  # For the report, which shows its choices.
        return _summary(project, data, trained.run_dir, report(project))


def _untrained_where_missing(config_file: Path | None, overrides: Sequence[str]) -> list[str]:
    settings = load_config(config_file, overrides).extract
    fallbacks = []
    for name in settings.clip:
        if name not in settings.weights:
            try:
                find_extractor(name, PUBLIC)
            except MissingWeightsError:
                log.warning(
                    "The weights of %s did not download, so the demo uses untrained ones", name
                )
                fallbacks.append(f"extract.weights.{name}={UNTRAINED}")
    return fallbacks


def _crawl(project: Project) -> None:
    # The port is part of every article's address, so a second run takes the same one.
    with serving(project.root / SITE, project.ledger.recall("demo_port") or 0) as port:
        project.ledger.remember("demo_port", port)
        log.info("%s", crawl(project, [f"http://127.0.0.1:{port}/"]))


def _summary(project: Project, data: Path, run_dir: Path, report_file: Path) -> str:
    # The sample site has stopped, so a warning about its opt-outs would mislead.
    counts = replace(status(project), unmonitored_sites={})
    option = f"--data {shlex.quote(str(data))}"
    return f"""
{counts}

Dataset  {project.dataset_dir}
Model    {run_dir}
Report   {report_file}

Next:
  newsreel evaluate {option}
  newsreel crawl --site URL    your own site; then `newsreel features` and `newsreel train`"""
