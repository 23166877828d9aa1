"""A Meteor folder with a few made-up entries, which is indexed in a moment."""

import gzip
import zipfile

from capmetrics_lightning.text.lexicon.meteor.files import IRREGULAR_FORMS, SYNSETS, find
from capmetrics_lightning.text.lexicon.wordnet import read_wordnet

PAIRS = [("big cat", "lion"), ("lion", "big cat"), ("sprints", "runs very fast")]


def table_text(pairs):
    return "".join(f"0.5\n{first}\n{second}\n" for first, second in pairs)


def write_meteor_folder(folder, table=None):
    (folder / "data").mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / "meteor-1.5.jar", "w") as jar:
        jar.writestr("function/english.words", "a\nthe\n")
        jar.writestr("nonbreaking/english.prefixes", "# a comment\n\nvs\npp #NUMERIC_ONLY#\n")
        jar.writestr("synonym/english.synsets", "couch\n1\nsofa\n1 2\ngoose\n3\nax\n4\naxis\n5\naxe\n6\nas\n7\n")
        jar.writestr("synonym/english.exceptions", "goose\ngeese\nax\naxes\naxis\naxes\n")
    text = table_text(PAIRS) if table is None else table
    (folder / "data/paraphrase-en.gz").write_bytes(gzip.compress(text.encode(), compresslevel=1, mtime=0))
    return folder


def load_wordnet(data_dir=None):
    return read_wordnet(find(SYNSETS, data_dir), find(IRREGULAR_FORMS, data_dir))
