"""The table of a paper: systems, each with its seeds, on one or more data sets."""
