"""Caption files, recognised by their content. Nothing here imports torch.

``file_text`` turns bytes into text, ``json_layouts`` and ``tables`` turn text into entries with the help of
``records``, and ``loading`` turns entries into references, predictions or labels.
"""
