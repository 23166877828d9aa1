"""What any program needs: atomic files, caches, option checks, extras, ids and random state."""
