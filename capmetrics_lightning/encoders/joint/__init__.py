"""Models that read a text together with an image."""
