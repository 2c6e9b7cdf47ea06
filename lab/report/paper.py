"""For a paper: the pictures as column-width PDFs, and LaTeX for them, the table, the result and the method."""

import re

from lab.report.figures import pictures
from lab.report.figures.canvas import PAPER
from lab.report.figures.view import View
from lab.report.kinds.result import Result
from lab.report.templating import fill, latex
from lab.report.text.phrases import joined

# A picture with more panels would be taller than a page.
PANELS_A_FILE = 4


def _with_minus_signs(text: str) -> str:
    """Escape the text for LaTeX, and set a hyphen before a number as a minus sign."""
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", latex(text))


def _prose(text: str) -> str:
    """Escape a paragraph for LaTeX, which also needs a backtick to open a quotation."""
    return re.sub(r"(?<=\s)'(?=\S)", "`", _with_minus_signs(text))


def texts(result: Result, prefix: str = "") -> dict[str, str]:
    study = result.study
    shown, key = result.tables
    note = " ".join([key, *study.caveats])
    return {
        "table.tex": fill("table.tex", tables=shown, note=note, escape=_with_minus_signs, prefix=prefix),
        "method.tex": fill("paragraph.tex", text=_prose(result.method)),
        "result.tex": fill("paragraph.tex", text=_prose(joined(*result.for_a_paper, *study.caveats))),
    }


def files_of(result: Result, prefix: str) -> dict[str, bytes]:
    study = result.study
    files = {name: text.encode() for name, text in texts(result, prefix).items()}
    captions = {}

    for part, start in enumerate(range(0, len(study.lead_first), PANELS_A_FILE), 1):
        view = View(study, study.lead_first[start : start + PANELS_A_FILE], PAPER)
        drawn = pictures.by_setting(view)
        if part == 1:
            drawn += result.own_pictures(view) + pictures.across_settings(view)
        for picture in drawn:
            if picture.is_empty:
                continue
            name = f"{picture.name}-{part}" if part > 1 else picture.name
            files[f"{name}.pdf"] = picture.files["pdf"]
            captions[prefix + name] = picture.caption
    files["figures.tex"] = fill("figures.tex", captions=captions).encode()
    return {f"paper/{prefix}{name}": content for name, content in files.items()}
