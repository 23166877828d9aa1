"""The hosts for Hugging Face's Trainer and its subclasses. Nothing here needs Lightning."""
