"""Metrics that compare a caption with the video itself."""
