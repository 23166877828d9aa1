"""The aligners of METEOR 1.5 and of the 2005 METEOR."""
