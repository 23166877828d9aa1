"""Lightning callbacks: they collect and log, and leave scoring to the metrics."""
