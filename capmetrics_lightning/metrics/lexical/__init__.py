"""Metrics that compare the words of a caption with those of its references."""
