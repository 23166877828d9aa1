"""Caption files, recognised by their content. Nothing here imports torch.

1. ``file_text`` turns a file into text, with the help of ``unpacking`` and ``typed_tables`` for spreadsheets,
   Parquet and data frames. ``folders`` does so for a file a clip.
2. ``json_layouts``, ``tables``, ``headerless`` and ``subtitles`` find the records in that text.
3. ``record_layouts`` rewrites the records of known tools in the usual form, and ``columns`` settles what only the
   whole file can tell, such as which field is the id. ``fields`` knows the names.
4. ``records`` turns each record into entries, one a caption, and ``loading`` checks those, with the help of
   ``joined`` and ``reference_checks``.
"""
