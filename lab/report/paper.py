"""For a paper: the pictures as column-width PDFs, and LaTeX for them, the table, the result and the method."""

import re

from lab.report.figures import curves, pictures
from lab.report.figures.canvas import PAPER
from lab.report.figures.view import View
from lab.report.kinds.result import Result
from lab.report.templating import fill, latex

# More would be taller than a page.
PANELS_A_FILE = 4


def _cell(text: str) -> str:
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", latex(text))


def _prose(text: str) -> str:
    return re.sub(r"(?<=\s)'(?=\S)", "`", _cell(text))


def texts(result: Result, prefix: str = "") -> dict[str, str]:
    study = result.study
    shown, key = result.tables
    note = " ".join([key, *study.caveats])
    return {
        "table.tex": fill("table.tex", tables=shown, note=note, cell=_cell, prefix=prefix),
        "method.tex": fill("paragraph.tex", text=_prose(result.method)),
        "result.tex": fill("paragraph.tex", text=_prose(" ".join(filter(None, [*result.for_a_paper, *study.caveats])))),
    }


def files_of(result: Result, prefix: str) -> dict[str, bytes]:
    study = result.study
    found, captions = {name: text.encode() for name, text in texts(result, prefix).items()}, {}
    every = View.of(study).findings
    for part, start in enumerate(range(0, len(every), PANELS_A_FILE), 1):
        view = View(study, every[start : start + PANELS_A_FILE], PAPER)
        once = result.own_pictures(view) + pictures.across_settings(view) if part == 1 else []
        for made in pictures.by_setting(view) + once:
            if not made.is_empty:
                name = f"{made.name}-{part}" if part > 1 else made.name
                key = curves.key_for(view, made.name) if made.name in curves.QUANTITIES else ""
                found[f"{name}.pdf"] = made.files["pdf"]
                captions[prefix + name] = " ".join(filter(None, [f"{made.title}.", key, *study.caveats]))
    found["figures.tex"] = fill("figures.tex", captions=captions).encode()
    return {f"paper/{prefix}{name}": content for name, content in found.items()}
