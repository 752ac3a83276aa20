"""Accounting for the job's step: finding it, timing its lines, and trying corrections on it."""
