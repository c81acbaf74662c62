"""Everything that is reported as a message rather than as a traceback."""


class SkytileError(Exception):
    """The job failed, and nothing was published."""


class UsageError(SkytileError, ValueError):
    """A setting or an argument is wrong."""


class BadFileError(SkytileError):
    """An image or label file cannot be used. Its source is set aside and the run goes on."""


class StorageError(SkytileError):
    """The store failed. This says nothing about the file, so it never sets a source aside."""


class MissingFileError(StorageError):
    """The store answered, and has no such file."""


class ChangedFileError(StorageError):
    """A file is no longer the one that was listed."""
