"""Cutting flagged code out of its script."""
