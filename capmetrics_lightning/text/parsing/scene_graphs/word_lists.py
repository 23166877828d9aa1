"""The word classes that the scene-graph rules and SPICE's sub-scores know by name."""

from capmetrics_lightning.text.words import word_set

NUMBERS = word_set("one two three four five six seven eight nine ten")
COLORS = word_set(
    "beige black blue brown cream dark gray green grey light maroon orange pink purple red violet white yellow"
)
SIZES = word_set(
    """
    baby big bigger biggest broad bulky chubby colossal compact enormous fat giant gigantic great huge immense jumbo
    large larger largest little long mammoth massive medium mini miniature narrow oversized petite plump puny scrawny
    short sizable skinny slender slim small smaller smallest stocky stout tall taller teeny thick thin tiny vast wide
    """
)

# What may stand for Q in "Q of X": after "a", on its own, and before a pronoun or determiner.
AMOUNTS = word_set("amount assortment bunch couple kind lot number pair sort ton type variety")
BARE_AMOUNTS = word_set("dozens hundreds lots many plenty several thousands tons")
PARTS = NUMBERS | word_set("all both each most none some")

PLURAL_PRONOUNS = word_set("their them they")
PLURALS_THAT_ARE_LEMMAS = word_set("clothes jeans pants people scissors shorts")
# spaCy's rules take the first form that is a word at all, such as "swinge" for "swinging".
NOUN_LEMMAS = {"bunches": "bunch", "leaves": "leaf"}
VERB_LEMMAS = {"singing": "sing", "stuffed": "stuffed", "swinging": "swing"}
# Participles that spaCy takes for the head of a compound in a caption without a finite verb.
PARTICIPLE_LEMMAS = {
    "eating": "eat",
    "flying": "fly",
    "grazing": "graze",
    "holding": "hold",
    "laying": "lay",
    "playing": "play",
    "riding": "ride",
    "sitting": "sit",
    "skiing": "ski",
    "standing": "stand",
    "surfing": "surf",
    "walking": "walk",
}
