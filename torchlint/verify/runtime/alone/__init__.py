"""Running flagged code without its script."""
