"""The evaluation pass, which knows no trainer. A host supplies the batches, the ranks, loggers and a folder."""
