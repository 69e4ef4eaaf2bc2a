"""Filter, extract and pack in one go. Each video is extracted as soon as the filter passes it."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass

from pipeline.ledger import Article
from pipeline.project import Project
from pipeline.stages.extract import ExtractSummary, extract
from pipeline.stages.filter import decide_again, decide_fetched
from pipeline.stages.outcomes import AllFailedError, Outcomes
from pipeline.stages.pack import NotExtractedError, PackSummary, pack
from pipeline.stages.status import count_overdue_opt_outs, describe_overdue_opt_outs


@dataclass(frozen=True, slots=True)
class FeaturesSummary:
    filtered: Outcomes
    extracted: ExtractSummary
    packed: PackSummary
    overdue_opt_out_count: int = 0

    def __str__(self) -> str:
        lines = [f"Filter: {self.filtered.describe('accepted')}.", self.extracted, self.packed]
        if self.overdue_opt_out_count:
            lines.append(describe_overdue_opt_outs(self.overdue_opt_out_count))
        return "\n".join(map(str, lines))


def features(
    project: Project, device: str = "auto", *, allow_all_failed: bool = False
) -> FeaturesSummary:
    """Raises AllFailedError before packing, unless `allow_all_failed` is set."""

    def run_extract(arriving: Iterable[Article | None] = ()) -> ExtractSummary:
        try:
            return extract(project, device, arriving)
        except AllFailedError as error:
            if not allow_all_failed:
                raise
            return ExtractSummary(error.outcomes)

    filtered = Outcomes()
    decide_again(project, filtered)
    with closing(decide_fetched(project, filtered)) as arriving:
        extracted = run_extract(arriving)
    if not allow_all_failed:
        filtered.raise_if_all_failed(project.ledger)
    while True:
        try:
            packed = pack(project)
        except NotExtractedError:  # Packing met a damaged file and deleted it.
            if not project.ledger.articles.count("accepted"):
                raise
            run_extract()
        else:
            return FeaturesSummary(filtered, extracted, packed, count_overdue_opt_outs(project))
