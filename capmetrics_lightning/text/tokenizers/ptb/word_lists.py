"""The words that the oracle treats specially, each list as a pattern. All were found by trying strings on it."""


def _any_case(words: str) -> str:
    return "(?i:{})".format("|".join(sorted(words.replace(".", r"\.").split(), key=len, reverse=True)))


def _capitalized(words: str) -> str:
    """The first letter must be a capital; the rest may have either case."""
    return "(?:{})".format("|".join(word[0] + _any_case(word[1:]) for word in words.split()))


# First part and second part of the words that are split in two.
FUSED_WORDS = (("can", "not"), ("gon", "na"), ("wan", "na"), ("got", "ta"), ("lem", "me"), ("gim", "me"))

# These keep their period and end the token there even if one more character follows: "Jan.a" is "Jan." and "a".
CLOSING_ABBREVIATION = "(?:{}|{}|(?i:pp?t)[ey](?i:s)?)".format(
    _any_case(
        """al ala apr ariz assn aug bancorp bhd bldg blvd bros calif co colo conn corp cos ct dak dec ed.d esq est etc
        ext feb fla fri ga inc ind intl jan jr jul jun kan kans ky ltd mar md mich minn mo mon mont neb nev nov oct
        okla penn ph.d plc rd rt sep sept seq sq sr sys tel tenn thu thurs tue tues univ va vt wed wis wisc wyo"""
    ),
    _capitalized("Ark Az Del Ill La Mass Miss Ore Pa Tex Wash"),
)
ABBREVIATION = "(?:{}|(?i:m)[ft](?i:g))".format(
    _any_case(
        """adj adm adv alex assoc asst atty attys ave brig capt cf cie cmdr col comdr cpl dept det dr drs elec ens ft
        gen gov govs hon insp invt jos lieut lt maj messrs mlle mme mr mrs ms msgr mt natl pfc ph pres prof profs pvt
        rep reps rev sen sens sfc sgt spc st ste supt supts treas vs wm"""
    )
)
ABBREVIATION_BEFORE_NUMBER = _any_case("art ca fig figs no nos op pp prop")
ABBREVIATION_BEFORE_LIMITED = _any_case("pte pty")
SENTENCE_OPENER = _capitalized(
    """A About According Additionally After An As At But Earlier He Her Here However If In It Last Many More Mr. Ms.
    Now Once One Other Our She Since So Some Such That The Their Then There These They This We What When While Yet
    You"""
)
# Whole even without a final period, before a space.
COUNTRY_PAIR = _any_case("canada-u.s eu-u.s japan-u.s korean-u.s non-u.s sino-u.s u.s.-u.k u.s.-u.s.s.r")
# Whole with the ASCII apostrophe only.
CONTRACTION = _any_case("c'mon cont'd. e'er ev'ry li'l nat'l nor'easter s'mores")
FILE_EXTENSION = _any_case(
    """bat bmp c cgi class cpp dll doc docx exe gif gz h htm html jar java jpeg jpg mov mp3 pdf php pl png ppt ps py
    sql tar txt wav x xml zip"""
)
