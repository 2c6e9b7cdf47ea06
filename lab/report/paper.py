"""For a paper: the pictures as column-width PDFs, the main table and a paragraph of method in LaTeX."""

import re
from collections.abc import Sequence
from pathlib import Path

from lab.report import pictures, tables
from lab.report.canvas import COLUMN
from lab.report.method import method
from lab.report.study import Study
from lab.report.templating import fill, latex
from lab.report.view import View
from lab.results import files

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


def write(studies: Sequence[Study], prefixes: Sequence[str], folder: Path) -> Path:
    folder /= "paper"
    files.make_folder(folder)
    for study, prefix in zip(studies, prefixes, strict=True):
        for name, text in texts(study).items():
            files.replace(folder / f"{prefix}{name}", text.encode())
        findings = View.of(study).findings
        for part, start in enumerate(range(0, len(findings), PANELS_A_FILE), 1):
            view = View(study, findings[start : start + PANELS_A_FILE], COLUMN)
            for made in pictures.by_setting(view) + (pictures.across_settings(view) if part == 1 else []):
                if not made.is_empty:
                    files.replace(folder / f"{prefix}{made.name}{f'-{part}' * (part > 1)}.pdf", made.files["pdf"])
    return folder
