"""The one migration: from the pickles of release 0.1, which name its internals, to calls of ``restore``."""
