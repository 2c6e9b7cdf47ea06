"""For a paper: the pictures as column-width PDFs, the main table and a paragraph of method in LaTeX."""

import re

from lab.report.figures import pictures
from lab.report.figures.canvas import COLUMN, View
from lab.report.study import Study
from lab.report.templating import fill, latex
from lab.report.text import tables
from lab.report.text.method import method

# More would be taller than a page.
PANELS_A_FILE = 4


def _cell(text: str) -> str:
    return re.sub(r"^-(?=\d)", "$-$", latex(text))


def texts(study: Study) -> dict[str, str]:
    shown = [tables.results(study, finding) for finding in study.analysis.findings]
    note = " ".join([tables.results_key(study), *study.caveats])
    return {
        "table.tex": fill("table.tex", tables=shown, note=note, cell=_cell),
        "method.tex": fill("method.tex", method=re.sub(r"(?<=\s)'(?=\S)", "`", latex(method(study)))),
    }


def files_of(study: Study, prefix: str) -> dict[str, bytes]:
    found = {name: text.encode() for name, text in texts(study).items()}
    findings = View.of(study).findings
    for part, start in enumerate(range(0, len(findings), PANELS_A_FILE), 1):
        view = View(study, findings[start : start + PANELS_A_FILE], COLUMN)
        for made in pictures.by_setting(view) + (pictures.across_settings(view) if part == 1 else []):
            if not made.is_empty:
                found[f"{made.name}-{part}.pdf" if part > 1 else f"{made.name}.pdf"] = made.files["pdf"]
    return {f"paper/{prefix}{name}": content for name, content in found.items()}
