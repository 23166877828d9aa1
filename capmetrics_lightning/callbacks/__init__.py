"""The hosts of the evaluation pass: they collect and log, and leave scoring to the metrics."""
