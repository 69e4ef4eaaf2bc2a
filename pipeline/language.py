"""Language codes: those that sites declare, and those that langid answers with."""

import re

ANY = "any"

# The classes of langid 1.1.6, listed so that checking a setting need not load its model.
LANGUAGES = frozenset(
    "af am an ar as az be bg bn br bs ca cs cy da de dz el en eo es et eu fa fi fo fr ga gl gu he "  # noqa: SIM905
    "hi hr ht hu hy id is it ja jv ka kk km kn ko ku ky la lb lo lt lv mg mk ml mn mr ms mt nb ne "
    "nl nn no oc or pa pl ps pt qu ro ru rw se si sk sl sq sr sv sw ta te th tl tr ug uk ur vi vo "
    "wa xh zh zu".split()
)
# Older and wider codes that sites declare. langid cannot tell the Norwegian standards apart.
_SYNONYMS = {"nb": "no", "nn": "no", "iw": "he", "in": "id", "fil": "tl", "cz": "cs"}


def primary_language(tag: str) -> str:
    """`pt-BR` and `PT_br` are both `pt`."""
    code = re.split(r"[-_,;\s]", tag.strip().lower())[0]
    return _SYNONYMS.get(code, code)


def known_language(tag: str) -> str:
    """The tag's primary language; a ValueError if langid could never answer with it."""
    code = primary_language(tag)
    if code != ANY and code not in LANGUAGES:
        raise ValueError(
            f"{tag!r} is not a language that langid knows; use a code such as cs, or any"
        )
    return code
