"""The one error type."""


class LungregError(Exception):
    """Bad input. The message names the file, the problem and the remedy."""
