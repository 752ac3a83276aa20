"""Errors that are the user's to put right."""


class UsageError(Exception):
    """Bad usage, bad settings or a missing path. The message names the cause."""
