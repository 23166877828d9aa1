"""From inputs to a report, without torch: scorers, their records, the registry and the choice of samples."""
