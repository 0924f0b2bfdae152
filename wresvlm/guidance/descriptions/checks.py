"""What makes a pair of descriptions valid. The checks read English words; no model judges another."""

import re
from collections import Counter
from typing import NamedTuple

# Even a list of rare words, at 2.3 characters a token, then fits the 64 tokens of SigLIP and the 77 of CLIP.
MAX_CHARACTERS = 140
_LEAST_OVERLAP = 0.85

# Snow that lies is scene, and so is a rain jacket: "in the snow" and "a snowy road" name no weather to remove.
_KINDS = {
    "rain": r"rain(?! (?:jacket|coat|boot|gear|forest))(?:s|y|ing|fall|drops?|storms?)?|drizzl\w+|downpours?"
    r"|(?:thunder)?storm[sy]?",
    "haze": r"haz[ey]|haziness|fog(?! (?:light|lamp))(?:gy)?|misty?|smog(?:gy)?|(?:sand|dust) ?storms?",
    "snow": r"snow(?:ing|fall|flakes?| ?storms?)|(?:falling|blowing|swirling) snow|snow (?:is )?fall(?:s|ing)"
    r"|heavy snow|snowy(?= (?:day|night|weather|conditions))|blizzards?|sleet|flurries",
}
_BAD = "|".join([*_KINDS.values(), r"(?:bad|poor|low|reduced|limited) (?:weather|visibility)|murky"])
_DULL = r"cloudy|overcast|gloomy|dreary|blurry|blurred|obscured"
_FAIR = r"clear|sunny|sunshine|sunlit|cloudless|(?:good|fine|fair|high|excellent) (?:weather|visibility)"
WEATHER_WORD = rf"\b(?:{_BAD}|{_DULL}|{_FAIR})\b"

# Words that come and go with the weather, or carry no scene.
_FILLER = re.compile(
    r"a|an|the|and|or|but|while|as|with|of|in|on|at|by|to|for|from|through|under|during|amid|is|are|it|its|s|there"
    r"|this|that|some|very|no|not|looks?|seen|shows?|image|photo|picture|scene|view|background|distance|day|weather"
    r"|conditions|air|visibility|good|fine|dry|bright|crisp|sharp|heavy|heavily|thick|dense|thin|pouring|falling"
    r"|falls?|streaks?|full"
)


class Pair(NamedTuple):
    negative: str  # the scene under its weather
    positive: str  # the same scene without


def _says(words: str, text: str) -> bool:
    return re.search(rf"\b(?:{words})\b", text, re.IGNORECASE) is not None


def _affirmed(text: str) -> str:
    return re.sub(r"\b(?:no|not|without|free of)\b[^.;]*", "", text, flags=re.IGNORECASE)


def weather_named(text: str) -> str | None:
    return next((kind for kind, words in _KINDS.items() if _says(words, _affirmed(text))), None)


def scene_words(text: str) -> Counter[str]:
    words = re.findall(r"[^\W_]+", re.sub(WEATHER_WORD, " ", text.lower()))
    return Counter(word.removesuffix("s") for word in words if not _FILLER.fullmatch(word))


def negative_fault(text: str, weather: str | None = None) -> str | None:
    if not _says(_KINDS.get(weather or "", _BAD), _affirmed(text)):
        return f"the negative does not name {weather or 'bad weather'}"
    if _says(_FAIR, _affirmed(text)):
        return "the negative names fair weather"
    if not scene_words(text):
        return "the negative names no scene"
    return None


def fault(pair: Pair, weather: str | None = None) -> str | None:
    """Why the pair is not valid for a view under `weather`, or None if it is."""
    if problem := negative_fault(pair.negative, weather):
        return problem
    if _says(f"{_BAD}|{_DULL}", pair.positive):  # "no rain" too: image-text encoders all but ignore negation
        return "the positive names bad weather"
    before, after = map(scene_words, pair)
    if (before & after).total() < _LEAST_OVERLAP * (before | after).total():
        return "the two describe different scenes"
    if max(map(len, pair)) > MAX_CHARACTERS:
        return f"a text is longer than {MAX_CHARACTERS} characters, so the encoder may not read its end"
    return None
