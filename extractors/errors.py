class ExtractorError(Exception):
    """Weights, a device or a name that the user has to supply or change."""


class MissingWeightsError(ExtractorError):
    """A checkpoint is neither on this machine nor within its reach."""
