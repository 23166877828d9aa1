"""The ``capmetrics`` command. Torch and rich are imported inside functions, so that ``--help`` answers at once."""
