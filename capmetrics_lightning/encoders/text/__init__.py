"""Text models of the BERT family."""
