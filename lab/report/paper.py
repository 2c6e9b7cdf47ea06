"""For a paper: the pictures as column-width PDFs, and LaTeX for them, the table, the result and the method."""

import re

from lab.report.figures import curves, pictures
from lab.report.figures.canvas import PAPER
from lab.report.figures.view import View
from lab.report.study import Study
from lab.report.templating import fill, latex
from lab.report.text import density, findings, tables
from lab.report.text.method import method
from lab.report.text.phrases import change, vms

# More would be taller than a page.
PANELS_A_FILE = 4


def _cell(text: str) -> str:
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", latex(text))


def _prose(text: str) -> str:
    return re.sub(r"(?<=\s)'(?=\S)", "`", _cell(text))


def _result(study: Study) -> str:
    if study.climbs:
        return " ".join([*(text for _, text in density.in_short(study)), *study.caveats])
    lead = study.lead
    said = [findings.memory(study, lead)]
    if lead and lead.effect:
        said.append(f"With {vms(lead.counts)}, throughput changed by {change(lead.effect)}. {findings.speed(lead)}")
    return " ".join(filter(None, [*said, findings.widened(study), *study.caveats]))


def texts(study: Study, prefix: str = "") -> dict[str, str]:
    shown, key = tables.for_pasting(study)
    note = " ".join([key, *study.caveats])
    return {
        "table.tex": fill("table.tex", tables=shown, note=note, cell=_cell, prefix=prefix),
        "method.tex": fill("paragraph.tex", text=_prose(method(study))),
        "result.tex": fill("paragraph.tex", text=_prose(_result(study))),
    }


def files_of(study: Study, prefix: str) -> dict[str, bytes]:
    found, captions = {name: text.encode() for name, text in texts(study, prefix).items()}, {}
    every = View.of(study).findings
    for part, start in enumerate(range(0, len(every), PANELS_A_FILE), 1):
        view = View(study, every[start : start + PANELS_A_FILE], PAPER)
        for made in pictures.by_setting(view) + (pictures.across_settings(view) if part == 1 else []):
            if not made.is_empty:
                name = f"{made.name}-{part}" if part > 1 else made.name
                key = curves.key_for([view], [made.name]) if made.name in curves.QUANTITIES else ""
                found[f"{name}.pdf"] = made.files["pdf"]
                captions[prefix + name] = " ".join(filter(None, [f"{made.title}.", key, *study.caveats]))
    found["figures.tex"] = fill("figures.tex", captions=captions).encode()
    return {f"paper/{prefix}{name}": content for name, content in found.items()}
