"""Hooks that only watch."""
