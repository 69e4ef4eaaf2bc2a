class DatasetError(Exception):
    """The dataset is missing, damaged or unreadable. The message says what to do."""


class NewerFormatError(DatasetError):
    """A later release wrote the dataset, so this one must neither read nor replace it."""
