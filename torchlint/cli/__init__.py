"""The command line: its options, and what one command does."""

from torchlint.cli.options import main

__all__ = ["main"]
