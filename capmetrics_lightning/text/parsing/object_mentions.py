"""Finding named objects in a caption, by rules of our own or as one of CHAIR's two published scorers does."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal

Dialect = Literal["plain", "pattern", "wordnet"]
Phrase = tuple[str, ...]

# A hyphen binds, since a dog-shaped cake is no dog. For the published scorers, so do a slash and a full stop.
_TOKEN = re.compile(r"\w+(?:-\w+)*|[^\w\s]")
_PUBLISHED_TOKEN = re.compile(r"[\w/-]+(?:\.[\w/-]+)*|[^\w\s]")

_ANIMALS = "bird cat dog horse sheep cow elephant bear zebra giraffe animal cub"
# In these pairs the first word is not a person.
_MODIFIED = [(age, animal) for age in ("baby", "adult") for animal in _ANIMALS.split()]
_MODIFIED += [("passenger", "jet"), ("passenger", "train")]
_MISLEADING = ("hot dog", "teddy bear", "home plate", "train track")
_PUBLISHED_COMPOUNDS = (
    *_MISLEADING,
    *("air plane", "baseball bat", "baseball glove", "cell phone", "fire hydrant", "hair drier", "laptop computer"),
    *("mobile phone", "motor bike", "motor cycle", "parking meter", "potted plant", "sports ball", "stop light"),
    *("stop sign", "street light", "suit case", "tennis racket", "traffic light", "traffic signal", "wine glass"),
)
_PUBLISHED_PAIRS: dict[tuple[str, ...], str] = {
    **{tuple(compound.split()): compound for compound in _PUBLISHED_COMPOUNDS},
    **{pair: pair[1] for pair in _MODIFIED},
    ("bow", "tie"): "tie",
    ("toilet", "seat"): "toilet",
    ("wine", "glas"): "wine glass",
}
# A stray space or capital in the authors' file keeps the published scorers from finding these.
_NEVER_FOUND = ("motor bike", "cheesecake", "iphone")

_PLURAL_ENDINGS = (
    *(("", "s"), ("s", "ses"), ("x", "xes"), ("z", "zes"), ("ch", "ches"), ("sh", "shes"), ("o", "oes"), ("y", "ies")),
    *(("f", "ves"), ("fe", "ves"), ("man", "men"), ("child", "children"), ("person", "people"), ("mouse", "mice")),
    *(("goose", "geese"), ("foot", "feet"), ("tooth", "teeth"), ("ox", "oxen"), ("cactus", "cacti")),
)
# What the pattern library does to the words that CHAIR looks for. The first ending that fits is replaced, so "bus"
# and "ties" become "bu" and "ty" and are missed.
_PATTERN_ENDINGS = {
    **{"people": "person", "children": "child", "geese": "goose", "mice": "mouse", "kine": "cow", "oxen": "ox"},
    **{"men": "man", "knives": "knife", "calves": "calf", "ae": "a", "ies": "y"},
    **{"scissors": "scissors", "doggies": "doggies"},
    **{f"{stem}es": stem for stem in ("ch", "sh", "ss", "x", "o", "bus")},
    "s": "",
}
_PATTERN_ENDING = re.compile(f"(?:{'|'.join(_PATTERN_ENDINGS)})$")


def phrase_of(name: str) -> Phrase:
    """Return the words of a name such as ``"Traffic_light"``."""
    return tuple(_TOKEN.findall(name.lower().replace("_", " ")))


def plurals_of(phrase: Phrase) -> list[Phrase]:
    """Return what may be the phrase's plural. The wrong guesses are seldom words."""
    *first, last = phrase
    return [(*first, last.removesuffix(end) + plural) for end, plural in _PLURAL_ENDINGS if last.endswith(end)]


class MentionFinder:
    """Gives the class of each mention in a text, in order and with repeats.

    Args:
        classes: The class that each phrase names.
        dialect: ``"plain"`` takes the longest phrase at each word, in the singular or plural. The others find single
            words, and the pairs that the published scorers know.
    """

    def __init__(self, classes: Mapping[Phrase, str], dialect: Dialect) -> None:
        self._dialect = dialect
        known: dict[Phrase, str | None] = dict(classes)
        if dialect == "plain":
            known = {**dict.fromkeys(map(phrase_of, _MISLEADING)), **{p: known.get(p[1:]) for p in _MODIFIED}, **known}
            known = {**{plural: name for phrase, name in known.items() for plural in plurals_of(phrase)}, **known}
        else:
            known.update(dict.fromkeys(map(phrase_of, _NEVER_FOUND)))
        self._classes = known
        self._longest = {phrase[0]: len(phrase) for phrase in sorted(known, key=len)}
        if dialect == "wordnet":
            wordnet_lemmas("Fail early without the data.")

    def __call__(self, text: str) -> list[str]:
        if self._dialect == "plain":
            return self._longest_matches(phrase_of(text))
        return self.among_lemmas(wordnet_lemmas(text) if self._dialect == "wordnet" else pattern_singulars(text))

    def among_lemmas(self, lemmas: list[str]) -> list[str]:
        """Find the mentions as the published scorers do, once words have lost their endings."""
        merged, position = [], 0
        while position < len(lemmas):
            pair = _PUBLISHED_PAIRS.get(tuple(lemmas[position : position + 2]))
            merged.append(pair or lemmas[position])
            position += 2 if pair else 1
        if "toilet" in merged:
            merged = [word for word in merged if word != "seat"]
        return [name for word in merged if (name := self._classes.get(tuple(word.split())))]

    def _longest_matches(self, words: Phrase) -> list[str]:
        found, position = [], 0
        while position < len(words):
            sizes = range(self._longest.get(words[position], 0), 0, -1)
            phrases = (words[position : position + size] for size in sizes)
            phrase = next((phrase for phrase in phrases if phrase in self._classes), ())
            if name := self._classes.get(phrase):
                found.append(name)
            position += len(phrase) or 1
        return found


def beyond_published_scorers(phrases: Iterable[Phrase]) -> list[str]:
    """Return the names of several words that only the plain dialect finds."""
    return [" ".join(phrase) for phrase in phrases if len(phrase) > 1 and phrase not in _PUBLISHED_PAIRS]


def pattern_singulars(text: str) -> list[str]:
    words = _PUBLISHED_TOKEN.findall(text.lower())
    return [_PATTERN_ENDING.sub(lambda ending: _PATTERN_ENDINGS[ending[0]], word) for word in words]


def wordnet_lemmas(text: str) -> list[str]:
    """Tag with NLTK, and give each word's lemma for that part of speech."""
    try:
        import nltk

        lemmatize, parts = nltk.WordNetLemmatizer().lemmatize, {"J": "a", "V": "v", "R": "r"}
        return [lemmatize(word, parts.get(tag[0], "n")) for word, tag in nltk.pos_tag(nltk.word_tokenize(text.lower()))]
    except (ImportError, LookupError) as error:
        raise ImportError(
            "dialect='wordnet' needs NLTK and its data. Run: pip install nltk && python -m nltk.downloader punkt_tab "
            "averaged_perceptron_tagger_eng wordnet"
        ) from error
