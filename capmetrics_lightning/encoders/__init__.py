"""Frozen backbones and the cache of their features."""
