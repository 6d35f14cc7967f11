"""Find the column of animal ids, by its name and by the tracks that it gives."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from movezoo.models.parts.errors import InputError
from movezoo.reading.animals.plausibility import Fixes, Trial, try_labels
from movezoo.reading.files.numbers import attempt_numbers, filled_down, glance, mostly_numbers
from movezoo.reading.files.sheet import Sheet
from movezoo.reading.options import Account
from movezoo.reading.times.zones import is_movebank

NO_ID = "A table with no id column was read as one animal; --id names one."
_IMPOSSIBLE = "without it an animal is in two places at once or moves impossibly fast"
_ZIGZAG = "without it a track jumps to and fro between places"
_SCHEDULES = "each of its labels has an even schedule of its own"
_RESTARTS = "time starts again where it changes"


def find_id(sheet: Sheet, account: Account) -> list[str]:
    """The id columns, from --id or by their names. [] means that the sheet's name is the id."""
    if (given := account.options.get("id")) is not None:
        return [] if given == "file" and given not in sheet.cells else sheet.named("id", given)
    for (column,) in sheet.known("id", "id"):
        if column in sheet.used:
            continue
        cells = ids_in(sheet, column)
        first = cells.iloc[:10_000].dropna()
        if len(first) > 20 and first.is_unique:
            account.notes.append(f"Column {column!r} differs in every row, so it is not the id.")
        elif cells.notna().any():
            _refuse_sparse(sheet, column, cells.count())
            return [column]
    return []


def ids_in(sheet: Sheet, column: str) -> pd.Series:
    """A column's ids, filled down where each is written only on its first row.

    Movebank files are not filled down, since an empty id there means that the tag was on no animal.
    """
    return sheet.cells[column] if is_movebank(sheet) else filled_down(sheet.cells[column])


def _refuse_sparse(sheet: Sheet, column: str, filled: int) -> None:
    if filled < (~sheet.blank).sum() / 2 and not is_movebank(sheet):
        for (other,) in sheet.known("id"):
            cells = sheet.cells[other]
            if cells.count() > 2 * filled and cells.nunique() < cells.count() / 2:
                raise InputError(
                    f"{sheet.name} has an id for {filled:,} rows in {column!r}, and for "
                    f"{cells.count():,} in {other!r}. Choose with --id."
                )


def rival_columns(sheet: Sheet, chosen: str | None, bursts: list[str]) -> list[str]:
    """The other columns that could be the id, with those of known names first."""
    named = [column for (column,) in sheet.known("id") if column not in sheet.used]
    others = [column for column in sheet.cells if column not in sheet.used]
    # A column of fix types would be mistaken for an id, since one animal's GPS and Argos fixes
    # disagree with each other.
    sensors = [
        c for c in sheet.best("fix_type") if glance(sheet.cells[c]).str.contains("(?i)gps").any()
    ]
    return [c for c in dict.fromkeys(named + others) if c not in (chosen, *bursts, *sensors)]


def reconsider(
    sheet: Sheet, chosen: str | None, fixes: Fixes, bursts: list[str], timed: bool
) -> str | None:
    """Check the id column against the tracks that other columns give, and return the best.

    None means that the sheet holds one animal.

    `chosen` is kept unless it only numbers the fixes or it mixes animals, and another column does
    not.
    """
    if len(fixes.rows) < 6:
        return chosen
    choices = _Choices(sheet, fixes, chosen, bursts)
    if chosen:
        chosen = _unless_a_counter(choices, chosen)
    return _unless_mixed(choices, chosen) if timed else chosen


class _Choices:
    """Each candidate id column's integer codes for a sample of fixes. The key None is no column."""

    def __init__(self, sheet: Sheet, fixes: Fixes, chosen: str | None, bursts: list[str]):
        self.sheet, self.fixes, self.bursts = sheet, fixes, bursts
        self.named = {column for (column,) in sheet.known("id")}
        others = rival_columns(sheet, chosen, bursts)
        seen = np.zeros(len(sheet.cells), bool)
        seen[fixes.rows] = True
        self.cells = {
            column: (ids_in(sheet, column) if column in self.named else sheet.cells[column])[seen]
            for column in filter(None, [chosen, *others, *bursts])
        }
        self.codes: dict[str | None, np.ndarray] = {None: np.zeros(len(fixes.rows), int)}
        self.codes |= {column: pd.factorize(cells)[0] for column, cells in self.cells.items()}
        self.rivals = [
            column
            for column in others
            if (self.codes[column] < 0).mean() < 0.05
            and 0 < self.codes[column].max() < len(fixes.rows) / 3
        ]

    def trial(self, *columns: str | None) -> Trial:
        """Statistics of the tracks made by splitting the fixes by burst and by `columns`."""
        return try_labels(self.fixes, *(self.codes[c] for c in (*self.bursts, *columns)))


def _unless_a_counter(choices: _Choices, chosen: str) -> str | None:
    labels = choices.codes[chosen].max() + 1
    if labels < 4:
        return chosen
    now = choices.trial(chosen)
    for rival in [*(c for c in choices.rivals if c in choices.named), None]:
        counts = _counts(choices.cells[chosen], choices.codes[rival])
        tiny = now.size <= 2 and labels > 10
        if not (counts or (tiny and rival)):
            continue
        other = choices.trial(rival)
        # Numbered animals in a flock also count up from row to row, but their rows share one time.
        if other.clashes > now.clashes + other.steps / 10 or not (tiny or other.step < now.step):
            continue
        if tiny or choices.trial(chosen, rival).size == 1:
            choices.sheet.notes.append(f"Column {chosen!r} numbers fixes, so it is not the id.")
            return rival
        if other.interval * labels > now.interval / 2:
            raise InputError(
                f"In {choices.sheet.name}, column {chosen!r} could name {labels} animals (--id "
                f"{chosen!r}), or number the fixes (--id {rival or 'file'!r}). Say which."
            )
    return chosen


def _unless_mixed(choices: _Choices, chosen: str | None) -> str | None:
    sheet, fixes, found = choices.sheet, choices.fixes, {}
    if not (rivals := [column for column in choices.rivals if column != chosen]):
        return chosen
    now = choices.trial(chosen)
    for rival in rivals:
        # Jumping to and fro is no evidence in a series, whose values jump whenever its state
        # changes.
        may_zigzag = fixes.positions and (rival in choices.named or not chosen)
        if sign := _mixed(now, partial(choices.trial, chosen, rival), may_zigzag):
            found[rival] = sign
        elif not chosen and not choices.bursts and _restarts(fixes, choices.codes[rival]):
            found[rival] = _RESTARTS
        elif may_zigzag and not chosen and _own_schedules(choices, now, rival):
            found[rival] = _SCHEDULES
    if not found:
        return chosen
    # Among the columns that make the tracks plausible, prefer a known name, then text over numbers,
    # then the fewest labels.
    numeric = {column: mostly_numbers(choices.cells[column]) for column in found}
    rival = min(found, key=lambda c: (c not in choices.named, numeric[c], choices.codes[c].max()))
    alone = choices.trial(rival)
    enough = alone.steps == choices.trial(chosen, rival).steps or alone.clashes < now.clashes / 10
    plain = found[rival] == _IMPOSSIBLE and fixes.positions and not (numeric[rival] or chosen)
    if enough and (rival in choices.named or plain):
        sheet.notes.append(f"The id is {rival!r}, since {found[rival]}; --id changes that.")
        return rival
    raise InputError(
        f"In {sheet.name}, column {rival!r} seems to tell animals apart, since {found[rival]}. "
        f"Give --id {rival if enough else f'{chosen},{rival}'!r} if it does, --burst {rival!r} if "
        f"it tells trials apart, or --id {chosen or 'file'!r} to ignore it."
    )


def _counts(cells: pd.Series, animal: np.ndarray) -> bool:
    """Whether the cells go up, or down, by one from each row of an animal to its next."""
    if not mostly_numbers(cells):
        return False
    rise = attempt_numbers(cells).groupby(animal).diff().dropna()
    return bool(max((rise == 1).mean(), (rise == -1).mean()) > 0.8)


def _mixed(now: Trial, splitting: Callable[[], Trial], may_zigzag: bool) -> str | None:
    """The evidence that the tracks `now` mix animals which `splitting` separates, or None."""
    # A few outlying fixes remain however the rows are split, so a few clashes are no evidence.
    clashing = now.clashes >= max(4, 0.1 * now.steps)
    if not (clashing or (may_zigzag and now.steps >= 20)):
        return None
    split = splitting()
    if split.size < 3 or split.steps < 0.6 * now.steps:
        return None
    if clashing and split.clashes <= now.clashes / 5:
        return _IMPOSSIBLE
    shorter = split.length < now.length / 4 and split.step < now.step / 2
    return _ZIGZAG if may_zigzag and shorter else None


def _own_schedules(choices: _Choices, now: Trial, column: str) -> bool:
    """Whether `column` splits irregular fixes into regular tracks with hardly longer steps."""
    if now.steps < 20 or now.punctual > 0.6 or mostly_numbers(choices.cells[column]):
        return False
    split = choices.trial(column)
    # Labels for the time of day would also give regular tracks, a day apart.
    daily = split.interval > 20 * 60
    return not daily and split.punctual > 0.8 and split.step < 1.5 * now.step


def _restarts(fixes: Fixes, label: np.ndarray) -> bool:
    """Whether each label has one block of rows in order of time, and the blocks overlap in time.

    This is the only sign of several animals when they stay close together.
    """
    changes = np.diff(label) != 0
    if changes.sum() != label.max():
        return False
    rise = np.diff(fixes.minutes)
    rise = rise if np.median(rise) >= 0 else -rise
    back = rise < -3 * np.median(abs(rise))
    return bool(back[changes].mean() >= 0.5 and back[~changes].sum() <= changes.sum() / 2)
