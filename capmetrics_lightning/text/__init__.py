"""Tokenizers and language resources."""
