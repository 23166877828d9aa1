"""The Penn Treebank tokenization of pycocoevalcap, without Java."""

from capmetrics_lightning.text.tokenizers.ptb.tokenizer import ptb_tokenize

__all__ = ["ptb_tokenize"]
