"""Fit sections of output into one screen, by leaving out the least important."""

from collections.abc import Callable, Mapping, Sequence

from rich.console import Console
from rich.text import Text

MOST_LINES = MOST_COLUMNS = 80

Section = Callable[[], None]  # prints to the console


def lines_of(console: Console, section: Section) -> list[Text]:
    """Return the lines that a section would print, wrapped at `MOST_COLUMNS`."""
    with console.capture() as captured:
        section()
    lines: list[Text] = []
    for line in map(Text.from_ansi, captured.get().splitlines()):
        line.rstrip()
        lines += [line] if line.cell_len <= MOST_COLUMNS else line.wrap(console, MOST_COLUMNS, overflow="fold")
    return lines


def fitted(console: Console, sections: Mapping[str, Sequence[Section]], room: int) -> dict[str, list[Text]]:
    """Give each section the first of its forms that still fits, if one does. List the most important first."""
    chosen = {}
    for name, forms in sections.items():
        rendered = (lines_of(console, form) for form in forms)
        chosen[name] = next((lines for lines in rendered if len(lines) <= room), [])
        room -= len(chosen[name])
    return chosen
