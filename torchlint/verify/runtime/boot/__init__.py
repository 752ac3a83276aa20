"""The start of each of the job's Python processes, and what instrumented code calls."""
