"""CLIP, from open_clip or transformers."""
