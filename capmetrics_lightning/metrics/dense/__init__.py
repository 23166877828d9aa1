"""Metrics over timed events."""
