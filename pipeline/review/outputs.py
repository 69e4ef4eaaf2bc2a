"""What trained models said, as `newsreel evaluate` left it beside each run."""

from dataclasses import dataclass

from pydantic import BaseModel, NonNegativeInt, ValidationError

from pipeline.errors import UserError
from pipeline.training.runs import Run


class Output(BaseModel, frozen=True):
    key: str
    text: str | None
    frame: NonNegativeInt | None  # A frame row, which is a second of the video.


@dataclass(frozen=True, slots=True)
class System:
    """A run, and its outputs by key."""

    name: str
    writes_titles: bool
    outputs: dict[str, Output]


def read_system(run: Run, split: str = "*") -> System:
    """It has no outputs until `evaluate` has seen the run."""
    outputs: dict[str, Output] = {}
    for path in sorted(run.folder.glob(f"predictions-{split}.jsonl")):
        try:
            lines = map(Output.model_validate_json, path.read_bytes().splitlines())
            outputs |= {output.key: output for output in lines}
        except ValidationError as error:
            raise UserError(f"{path} is damaged. `newsreel evaluate` writes it again.") from error
    return System(run.name, run.record.settings.target == "title", outputs)
