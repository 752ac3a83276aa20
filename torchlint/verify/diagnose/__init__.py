"""Pure functions from a recording to observations and verdicts."""
