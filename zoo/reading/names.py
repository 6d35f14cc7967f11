"""Match column names, however they are spelt, to the roles listed in `names.toml`."""

import functools
import re
import tomllib
import unicodedata
from importlib.resources import files

_TABLE = tomllib.loads(files("movezoo.reading").joinpath("names.toml").read_text("utf-8"))
_QUALIFIERS = {
    role: words for roles, words in _TABLE.pop("qualifiers").items() for role in roles.split()
}
ZONES: dict[str, list[str]] = _TABLE.pop("zones")  # the abbreviations for each offset
ROLES: dict[str, list[str]] = _TABLE
LENGTHS = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("km", "kilometres", "kilometers"), 1e3),
    **{"cm": 1e-2, "mm": 1e-3, "ft": 0.3048, "feet": 0.3048, "mi": 1609.344, "nmi": 1852.0},
}
# The burst column of a table of features, which also identifies such a table.
WINDOW_BURST = "window_burst"
RAW_ENDS = "raw_low_", "raw_high_"  # prefixes of its columns for the range of the raw samples
_BRACKETS = re.compile(r"[(\[]([^)\]]*)[)\]]\s*$")
_ABBREVIATIONS = "|".join(sorted({name for listed in ZONES.values() for name in listed}))
# A regular expression for a time zone, as written in a header or a cell.
ZONE = (
    r"(?i:UTC|GMT)(?:[ _]*(?:[-+\u2212\u2013]|plus|minus)[ _]*"
    r"\d\d?(?::?\d\d|[.,]\d\d?)?(?!\d)(?: ?h)?)?"
    r"|[-+\u2212]\d\d:?\d\d"
    r"|(?i:Africa|America|Antarctica|Arctic|Asia|Atlantic|Australia|Europe|Indian|Pacific|US|Etc)"
    rf"/[-+\w/]+|(?i:{_ABBREVIATIONS})"
)
_ZONE_WORD = re.compile(rf"(?:(?<![^\W\d_])|(?<=[a-z])(?=[A-Z]))(?:{ZONE})(?![a-z])(?![A-Z]{{2}})")
_GRID_WORD = re.compile(r"(?i)(?:UTM|zone|EPSG)[\s_:]*\d+[C-X]?(?![a-z])")


@functools.lru_cache(maxsize=4096)
def key(name: str) -> str:
    """A name's letters and digits, without case or accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold()))


@functools.lru_cache(maxsize=4096)
def stem(name: str) -> str:
    """The key of a name without its unit: "lat" for "Lat [deg]"."""
    return key(_BRACKETS.sub("", name))


def unit(name: str) -> str:
    """The unit in brackets at the end of a name, or ""."""
    found = _BRACKETS.search(name)
    return key(found[1]) if found else ""


def words(name: str) -> list[str]:
    """The keys of a name's words: "gps", "lat" and "dd" for "gpsLat_DD"."""
    return [key(word) for word in re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))]


def metres_in(name: str) -> float | None:
    """The metres in the unit of length with which a name ends, if it ends with one."""
    return LENGTHS.get(unit(name) or "".join(words(name)[1:][-1:]))


def zone_in(name: str) -> str | None:
    """The time zone that a column's name gives: "UTC +2" for "Time (UTC +2)"."""
    found = (
        # As R writes names, without the offset's sign.
        re.findall(r"(?i)(?:UTC|GMT)[ ._]*0?[1-9][\d.]*", name)
        or _ZONE_WORD.findall(name)
        or re.findall(r"(?i)[(\[](?:UT|Z)? ?([-+] ?\d[\d:.]*) ?h?[)\]]", name)
        or re.findall(r"(?i)UTC|GMT", name)
    )
    seasons = [zone for zone in found if zone.isalpha() and zone.upper() not in ("UTC", "GMT")]
    if len(seasons) > 1:  # "EST/EDT" does not name a single offset
        return "/".join(seasons)
    return found[-1] if found else None


def is_listed(name: str, role: str) -> bool:
    """Whether `name` is one of the names that are listed for a role."""
    return stem(name) in _keys(role)


@functools.cache
def _keys(role: str) -> frozenset[str]:
    return frozenset(map(key, ROLES[role]))


def fills(name: str, role: str) -> bool:
    """Whether `name` is one of a role's names, with or without qualifiers."""
    return is_listed(name, role) or (role in _QUALIFIERS and bool(_keys(role) & _cores(name, role)))


def is_local(name: str) -> bool:
    """Whether a column's name has a word that marks it as local time."""
    return any(is_listed(word, "local") for word in words(name))


def qualified(name: str, role: str, columns: list[str]) -> list[str]:
    """The columns that are called `name` once the role's qualifiers, and any zone, are left out."""
    if role not in _QUALIFIERS:
        return []
    return [column for column in columns if key(name) in _cores(column, role)]


@functools.lru_cache(maxsize=4096)
def _cores(column: str, role: str) -> frozenset[str]:
    """Every key left by stripping the role's qualifiers from the ends of a name, one at a time."""
    qualifiers = _QUALIFIERS[role]
    name = _BRACKETS.sub("", column)
    name = (_ZONE_WORD if qualifiers is _QUALIFIERS["time"] else _GRID_WORD).sub(" ", name)
    # A single letter counts only as a word of its own, or "late" would be a latitude.
    parts = words(name)
    letters = {word for word in qualifiers if len(word) == 1}
    fresh = {"".join(parts), "".join(word for word in parts if word not in letters)}
    cores: set[str] = set()
    while fresh and len(name) < 100:
        cores |= fresh
        fresh = {
            shorter
            for core in fresh
            for word in set(qualifiers) - letters
            for shorter in (core.removeprefix(word), core.removesuffix(word))
        } - cores
    return frozenset(cores)


def matching(name: str, columns: list[str]) -> list[str]:
    """The columns that match `name`: exactly, or else by `key`, or else ignoring their units."""
    wanted = key(name) or None
    return (
        [column for column in columns if column == name]
        or [column for column in columns if key(column) == wanted]
        or [column for column in columns if stem(column) == wanted]
    )


def spare(name: str, taken: set[str]) -> str:
    """Make `name` unique among `taken` by numbering it, and add the result to `taken`."""
    result, count = name, 1
    while result in taken:
        count += 1
        result = f"{name} ({count})"
    taken.add(result)
    return result
