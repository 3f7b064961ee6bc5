"""The exception for invalid data."""


class DataError(ValueError):
    """Data is corrupt or ambiguous, or does not match its declared format or options.

    Attributes:
        path: The file, or None for data in memory.
        line: The line of a text file, from 1, or None.
        offset: The byte offset in a binary file, from 0, or None.
    """

    __module__ = "shardmill"

    def __init__(
        self,
        message: str,
        path: str | None = None,
        line: int | None = None,
        offset: int | None = None,
    ) -> None:
        super().__init__(message)
        self.path = path
        self.line = line
        self.offset = offset
