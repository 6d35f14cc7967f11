"""What has been public, as `surface.txt` lists it.

Run this file to add the present names and flags to that list. Columns are added by hand.
"""

import inspect
from pathlib import Path

import typer

import movezoo
from movezoo.cli.app import app
from movezoo.plots import leaders

FILE = Path(__file__).with_name("surface.txt")


def listed():
    pairs = (line.partition(":") for line in FILE.read_text("utf-8").splitlines())
    return {subject: words.split() for subject, _, words in pairs}


def missing(subject, words):
    """The listed words that are gone."""
    return [word for word in listed()[subject] if word not in set(words)]


def _arguments(function):
    """Each name. One that can go by place has its number, and one that is optional ends in =."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, each in enumerate(parameters, 1):
        if each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
            yield "**" if each.kind is each.VAR_KEYWORD else "*"
        else:
            number = "" if each.kind is each.KEYWORD_ONLY else f"{place}."
            yield f"{number}{each.name}{'' if each.default is each.empty else '='}"


def present():
    found = {}
    for module in (movezoo, movezoo.plots, leaders, movezoo.tables):
        for name in module.__all__:
            if callable(each := getattr(module, name)):
                plain = each is not movezoo.InputError
                found[f"{module.__name__}.{name}"] = [*_arguments(each)] if plain else []
    found["movezoo's Fit"] = [name for name in dir(movezoo.Fit) if name[0] != "_"]
    found["movezoo.Fit.save"] = [*_arguments(movezoo.Fit.save)]
    for name, command in typer.main.get_command(app).commands.items():
        flags = [flag for each in command.params for flag in each.opts if flag.startswith("--")]
        found[f"movezoo {name}"] = flags
    for row in movezoo.list_models().itertuples():
        found[f"methods of {row.model}"] = row.methods
        found[f"options of {row.model}"] = [*row.options]
    return found


if __name__ == "__main__":
    lines = listed()
    for subject, words in present().items():
        lines[subject] = [*dict.fromkeys([*lines.get(subject, []), *words])]
    text = "".join(f"{' '.join([f'{k}:', *words])}\n" for k, words in sorted(lines.items()))
    FILE.write_text(text, "utf-8")
