"""Hooks that perturb the job, each in its turn."""
