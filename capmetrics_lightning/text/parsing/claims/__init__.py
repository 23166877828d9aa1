"""What a caption claims, and what is wrong with its wording."""
