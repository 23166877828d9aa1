"""The metric base class, the registry, reports, and one folder for each family of metrics."""
