"""What to run for each finding, and how to instrument it."""
