"""References, batches, timed events and the formats of their files."""
