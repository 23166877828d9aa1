"""Times that a model has written into its text. Every pattern here takes linear time."""
