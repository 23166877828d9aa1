"""References, input checks, files and caches."""
