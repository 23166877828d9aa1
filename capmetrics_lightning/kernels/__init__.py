"""Batched numeric algorithms that know nothing of text or metrics."""
