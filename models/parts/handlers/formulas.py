"""Evaluate a covariate formula on a table with formulaic, to give a design matrix."""

import difflib
import keyword
import re
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from movezoo.models.parts.errors import InputError
from movezoo.models.parts.handlers.expressions import QUOTED, Expression, with_powers

HOUR, SUN = "time_of_day", "sun_elevation"
_MOST_HARMONICS = 12
# Matches a name in backticks, or a word with any opening bracket, unless it is a keyword argument.
_WORD = r"""`([^`]*)`|'[^']*'|"[^"]*"|(?<![\w.])([^\W\d][\w.]*+\(?+)(?!\s*=[^=])"""


def quoted(text: str, columns: Iterable[str]) -> str:
    """The formula with backticks added round column names such as external-temperature.

    Users cannot easily type them, since a shell runs text in backticks as a command.
    """
    odd = [name for name in columns if not name.isidentifier() and re.search(r"[^\W\d]", name)]
    names = "|".join(map(re.escape, sorted(odd, key=len, reverse=True))) or "(?!)"
    pattern = rf"{QUOTED}|(?<![\w.])({names})(?![\w.])"
    return re.sub(pattern, lambda found: f"`{found[1]}`" if found[1] else found[0], text)


def variables(text: str, columns: list[str]) -> list[str]:
    """The columns that a formula reads, with `HOUR` and `SUN`, in the order of their mention."""
    import formulaic

    try:
        formula = formulaic.Formula(quoted(text, columns))
    except Exception as error:
        raise InputError(f"The formula {text!r} cannot be read. {_gist(error)}") from None
    if not isinstance(formula, formulaic.SimpleFormula):
        raise InputError(f"The formula {text!r} must be ~ and then terms, as in '~ depth + sex'.")
    # formulaic cannot list the arguments of its own transforms until it has run them.
    words = re.findall(_WORD, re.sub(r"\bdaily\s+", "daily", quoted(text, columns)))
    names = [HOUR if word == "daily(" else ticked or word for ticked, word in words]
    known, found = [*columns, HOUR, SUN], []
    for name in filter(None, names):
        if name in known or name.partition(".")[0] in known:  # as in depth.abs()
            found.append(name if name in known else name.partition(".")[0])
        elif (own := name.removesuffix("(")) in formula.required_variables or _is_plain(name):
            near = difflib.get_close_matches(own, [*known, "daily(1)"], 1, 0.5)
            hint = f"Did you mean {near[0]!r}? " if near else ""
            raise InputError(
                f"The formula {text!r} names {own!r}, which is no column. {hint}The columns are "
                f"{', '.join(columns[:40])}; --animals and --weather add others. {SUN} and "
                "daily(N) are built in."
            )
    return list(dict.fromkeys(found))


def _is_plain(word: str) -> bool:
    return word.isidentifier() and not keyword.iskeyword(word)


class Terms(NamedTuple):
    """The result of evaluating a formula on a table."""

    values: pd.DataFrame  # with no intercept
    state: Any  # as JSON, what the formula learnt: levels, knots, means and the like
    beyond: int  # how many values lay outside the range of a spline


def evaluate(text: str, table: pd.DataFrame, state: Any = None) -> Terms:
    """Run the formula as Python code. Levels, knots and means come from `state`, if it is given."""
    import formulaic

    try:
        with warnings.catch_warnings(action="ignore"):  # what is not finite is refused later
            warnings.simplefilter("error", formulaic.errors.DataMismatchWarning)
            return _evaluate(text, table, state)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"The formula {text!r} fails. {_gist(error)}") from None


def _evaluate(text: str, table: pd.DataFrame, state: Any) -> Terms:
    from formulaic import Formula, ModelSpec, SimpleFormula
    from formulaic.parser.types import Factor, Term

    levels, transforms, *stored = state or ({}, {"pairs": []})
    # A state with no statistics is in an older format, in which ^ meant XOR and none were stored.
    early, beyond = bool(state and not stored), list[int]()
    typed = quoted(text, table.columns)
    parsed: Any = Formula((typed if early else with_powers(typed)) + " + 1")
    factors = (factor for term in parsed for factor in term.factors)
    parts = {
        f.expr: Expression(f.expr, list(table)) for f in factors if f.eval_method.value == "python"
    }
    raised = {name for part in parts.values() for name in part.raised()}
    table = table.astype({k: float for k in raised if table[k].dtype.kind in "iu"})  # no overflow
    functions = _functions(table, beyond)

    statistics = dict(*stored)
    if not stored:
        for part in parts.values():
            statistics |= part.statistics(table, functions)
    if early and statistics:
        raise InputError(
            f"This fit did not store the value of {next(iter(statistics))} in {text!r}, so the "
            "formula cannot be used on other values. Fit it again."
        )
    names = {code: f"_statistic_{k}_" for k, code in enumerate(statistics)}
    functions |= {names[k]: np.array(v) if np.ndim(v) else v for k, v in statistics.items()}
    codes = {code: part.replacing(names) if names else code for code, part in parts.items()}

    def rewritten(factor: Factor) -> Factor:
        return Factor(codes[factor.expr], eval_method="python") if factor.expr in codes else factor

    spec = ModelSpec(
        formula=SimpleFormula([Term(map(rewritten, term.factors)) for term in parsed]),
        na_action="ignore",
        transform_state=_from_json(transforms),
        encoder_state={k: (Factor.Kind.CATEGORICAL, {"categories": v}) for k, v in levels.items()},
    )
    beyond.clear()
    terms = spec.get_model_matrix(table, context=functions)
    spec = terms.model_spec
    levels = {k: v["categories"] for k, (_, v) in spec.encoder_state.items() if "categories" in v}
    learnt = {k: _to_json(v) for k, v in levels.items()}, _to_json(spec.transform_state), statistics
    values = pd.DataFrame(terms.to_numpy(float), table.index, [_label(k, names) for k in terms])
    return Terms(values.drop(columns="Intercept"), learnt, max(beyond, default=0))


def _functions(table: pd.DataFrame, beyond: list[int]) -> dict[str, Any]:
    """What a formula may call. Each spline adds to `beyond` its count of values out of range."""
    from formulaic.transforms import TRANSFORMS, basis_spline, stateful_transform

    def daily(harmonics: int = 1) -> dict[str, np.ndarray]:
        if not (isinstance(harmonics, int) and 1 <= harmonics <= _MOST_HARMONICS):
            raise ValueError(f"daily takes 1 to {_MOST_HARMONICS} harmonics")
        turn, waves = table[HOUR].to_numpy() * np.pi / 12, {"sin": np.sin, "cos": np.cos}
        cycles = range(1, harmonics + 1)
        return {f"{name} {24 / k:.3g} h": f(k * turn) for k in cycles for name, f in waves.items()}

    @stateful_transform
    def bs(x: Any, *given: Any, _state: dict[str, Any], **named: Any) -> Any:
        basis = basis_spline(x, *given, _state=_state, **{"extrapolation": "clip"} | named)
        if "extrapolation" not in named:
            beyond.append(int(np.sum((x < _state["lower_bound"]) | (x > _state["upper_bound"]))))
        return basis

    return TRANSFORMS | {"daily": daily, "bs": bs}


def _label(term: str, names: dict[str, str]) -> str:
    for code, name in names.items():
        term = term.replace(name, code)
    return re.sub(r"daily\(\w*\)\[(.*?)]", r"\1", term).replace("[T.", "[")


def refuse_crossed_powers(text: str, columns: list[str]) -> None:
    """Refuse `depth^2` outside a function, where it crosses depth with itself and means depth."""
    from formulaic.parser.algos import tokenize

    tokens = [token.token for token in tokenize(quoted(text, columns))]
    for base, power, exponent in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if power in ("^", "**") and base != ")":
            raise InputError(
                f"In {text!r}, {base}{power}{exponent} would be read as plain {base}, as it is in "
                f"R. For a power, write I({base}{power}{exponent})."
            )


def _gist(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _to_json(value: Any) -> Any:
    """Dictionaries become pairs, because their keys may be numbers."""
    if isinstance(value, dict):
        return {"pairs": [[key, _to_json(each)] for key, each in value.items()]}
    return np.asarray(value).tolist()


def _from_json(value: Any) -> Any:
    return {k: _from_json(v) for k, v in value["pairs"]} if isinstance(value, dict) else value
