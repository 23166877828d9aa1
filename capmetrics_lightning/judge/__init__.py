"""A language model that is asked about captions: its client, workers and cache."""
