"""The files in templates/. HTML escapes itself; the others pass each text through `latex` or `markdown`."""

import re
import unicodedata
from pathlib import Path

import jinja2

_FOLDER = Path(__file__).with_name("templates")
_LATEX = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    # After a table's \\ these would start an option.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
# An underscore within a word is never mark-up, and the kernel's names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&#~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", re.IGNORECASE)


def markdown(text: str) -> str:
    """Put the text on one line, and escape whatever CommonMark or GitHub's extensions would read as mark-up."""
    line = "".join(character if character.isprintable() else " " for character in text)
    return _MARKUP.sub(r"\\\g<0>", line.strip())


def _latex_character(character: str) -> str:
    if character.isspace():
        return " "
    # pdfLaTeX stops at a character that its default font lacks. It has the accented letters of Latin-1.
    is_in_font = character <= "\xff" and unicodedata.normalize("NFD", character)[0].isascii()
    if character.isprintable() and is_in_font:
        return _LATEX.get(character, character)
    return f"{{[}}U+{ord(character):04X}{{]}}"


def latex(text: str) -> str:
    return "".join(map(_latex_character, text)).replace("--", "-{}-")


def environment(folder: Path = _FOLDER) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        autoescape=jinja2.select_autoescape(["html.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(latex=latex, markdown=markdown)
    return templates


def fill(name: str, /, **values: object) -> str:
    return environment().get_template(f"{name}.j2").render(values)
