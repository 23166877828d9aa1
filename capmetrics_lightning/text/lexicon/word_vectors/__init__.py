"""Static word vectors, memory-mapped from a file or a spaCy pipeline.

``files`` and ``spacy_pipeline`` each give a ``VectorTable``, and ``shared`` keeps one table a source in a process.
"""
