"""What a report says beyond its scores: intervals, paired tests, slices, the human baseline and the HTML page."""
