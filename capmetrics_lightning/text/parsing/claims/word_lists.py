"""The word classes that claims and probes know by name."""

from capmetrics_lightning.text.words import word_set

NEGATIONS = word_set("n't neither never no nobody none nor not nothing without")

_NUMBERS = "one two three four five six seven eight nine ten eleven twelve"
COUNTS = {text: count for count, word in enumerate(_NUMBERS.split(), 1) for text in (word, str(count))}

# People may call one colour by two names if these have a family in common.
_FAMILIES = {
    "red": "red maroon pink orange burgundy",
    "yellow": "yellow orange gold golden tan beige cream blond blonde",
    "green": "green teal turquoise",
    "blue": "blue navy teal turquoise purple violet",
    "pink": "pink purple violet",
    "brown": "brown tan beige maroon orange golden",
    "black": "black gray grey navy brown",
    "white": "white gray grey silver cream beige",
}
COLOR_FAMILIES = {
    color: frozenset(family for family, members in _FAMILIES.items() if color in members.split())
    for color in " ".join(_FAMILIES.values()).split()
}

# If A does this to B, then B may well do it to A.
MUTUAL_VERBS = word_set(
    """
    accompany argue battle be box chat compete cuddle dance date debate embrace face fight greet hug include join kiss
    marry match meet race resemble speak talk touch wrestle
    """
)
ONE_WAY_PREPOSITIONS = word_set("across after down from in inside into off on onto over through under up")

# In "a group of dogs" the dogs act.
COLLECTIVES = word_set(
    "bunch couple crowd flock group herd kind lot number pair piece series set sort team type variety"
)
VAGUE_NOUNS = word_set(
    """
    background clip foreground footage front image middle one other photo picture scene side something thing time top
    video view way
    """
)

# These frame a description, and are true of any video.
EMPTY_WORDS = word_set(
    """
    anything appear be begin continue depict do everything happen occur see seem show somehow somewhere start stuff
    various visible
    """
)
# A clause of these and of words for people alone fits nearly any video.
GENERIC_WORDS = word_set(
    """
    action activity ambiance angle anyone area around atmosphere camera capture change clear clearly color colour
    content convey create detail different display element engage environment event everyone exist feature figure film
    focus frame general generally go good high human interact interaction interesting involve item kind
    light lighting like location look lot main many moment mood motion move movement multiple natural near nearby nice
    normal object ordinary overall part perform place pleasant presence present provide quality record
    screen sense sequence set setting several shot situation somebody someone space subject surrounding surroundings
    take throughout typical unfold viewer visual visually well within
    """
)
CONNECTIVES = word_set(
    """
    afterward afterwards also and but finally later meanwhile next subsequently suddenly then when whereas while
    whilst
    """
)

# Word vectors put "man" nearer to "woman" than to "person". Two of these may be one person if they share a group.
# Two words may name the same person if a group has both. A child may be a boy or a girl, but a boy is no girl.
_CHILD = "child kid baby toddler infant"
_PEOPLE = ("man guy male gentleman boy", "woman lady female girl", f"{_CHILD} boy", f"{_CHILD} girl")
_ANYONE = "person people individual"
PEOPLE_GROUPS = {
    word: frozenset(group for group, members in enumerate(_PEOPLE) if word in f"{members} {_ANYONE}".split())
    for word in " ".join([*_PEOPLE, _ANYONE]).split()
}
