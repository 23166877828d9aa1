"""Tokenizers of transformers from a vocabulary in memory, which its version 4 takes only as files."""

import json
import tempfile
from pathlib import Path


def tokenizer_from(kind, vocabulary, merges=None, **options):
    """``kind`` starts the name of the class, and ``vocabulary`` maps each token to its number."""
    import transformers

    if not transformers.__version__.startswith("4."):
        parts = {"vocab": vocabulary} | ({} if merges is None else {"merges": merges})
        return getattr(transformers, f"{kind}Tokenizer")(**parts, **options)
    with tempfile.TemporaryDirectory() as folder:
        contents = ["\n".join(sorted(vocabulary, key=vocabulary.get))]
        if merges is not None:
            contents = [json.dumps(vocabulary), "\n".join(["#version: 0.2", *map(" ".join, merges), ""])]
        files = [Path(folder, str(number)) for number in range(len(contents))]
        for file, content in zip(files, contents, strict=True):
            file.write_text(content, encoding="utf-8")
        return getattr(transformers, f"{kind}TokenizerFast")(*map(str, files), **options)
