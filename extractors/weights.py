"""An extractor with its weights found and identified, before any network is built."""

import errno
import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from extractors.checkpoints import sha256_of
from extractors.errors import ExtractorError, MissingWeightsError
from extractors.specs import Spec, find_spec

PUBLIC = "public"
UNTRAINED = "untrained"


@dataclass(frozen=True, slots=True)
class Extractor:
    spec: Spec
    weights: str  # "sha256:<hex>", or "untrained".
    file: Path | None

    @property
    def recipe(self) -> str:
        """A file name that changes with whatever changes the features."""
        spec = self.spec
        identity = (
            f"{spec.name} {self.weights} {spec.input_shape} {spec.resize} {spec.mean_and_std}"
        )
        digest = hashlib.sha256(identity.encode()).hexdigest()[:12]
        return f"{re.sub(r'[^a-zA-Z0-9_]', '_', spec.name)}-{digest}"


def find_extractor(name: str, weights: str = PUBLIC) -> Extractor:
    """`weights` is `public` (downloaded if need be), `untrained`, or the path of a checkpoint."""
    spec = find_spec(name)
    if weights == UNTRAINED:
        return Extractor(spec, UNTRAINED, None)
    if weights == PUBLIC:
        return _public(spec)
    file = Path(weights)
    if not file.is_file():
        raise _missing(spec, f"there is no file {file}")
    return Extractor(spec, f"sha256:{sha256_of(file)}", file)


def find_extractors(weights: Mapping[str, str]) -> list[Extractor]:
    """By name. One error tells of all the weights that are missing, not only the first."""
    found, problems = [], []
    for name, source in weights.items():
        try:
            found.append(find_extractor(name, source))
        except MissingWeightsError as error:
            problems.append(str(error))
    if problems:
        raise MissingWeightsError("\n".join(problems))
    return found


def _public(spec: Spec) -> Extractor:
    if spec.checkpoint is None:
        raise _missing(spec, "they have no public address")
    try:
        file = spec.checkpoint.cached() or spec.checkpoint.download()
    except Exception as error:  # The hub's client and urllib share no base class.
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise
        cause = str(error).strip().partition("\n")[0]
        raise _missing(spec, f"{spec.checkpoint} did not download ({cause})") from error
    sha256 = sha256_of(file)
    if not spec.checkpoint.accepts(sha256):
        raise ExtractorError(f"{file} does not match its published hash. Delete it and run again.")
    return Extractor(spec, f"sha256:{sha256}", file)


def _missing(spec: Spec, cause: str) -> MissingWeightsError:
    key = f"extract.weights.{spec.name}"
    return MissingWeightsError(
        f"No weights for {spec.name}: {cause}. Get the checkpoint and pass --set {key}=FILE, "
        f"or try things out with --set {key}={UNTRAINED}."
    )
