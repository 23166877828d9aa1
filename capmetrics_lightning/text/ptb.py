"""The import path of ``ptb_tokenize`` that a released manual shows."""

from capmetrics_lightning.text.tokenizers.ptb import ptb_tokenize as ptb_tokenize
