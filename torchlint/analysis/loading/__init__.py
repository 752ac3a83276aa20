"""Data loaders: their datasets, workers and collate functions."""
