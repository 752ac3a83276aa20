"""Settings, selection, checking, suppression, baselines and fixing."""
