"""Write report.html, its pictures, and the advised settings."""

import base64
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lab.report import paper, templating
from lab.report.figures import pictures
from lab.report.figures.canvas import INLINE, MOST_PANELS, Picture, View, files_of
from lab.report.settings_files import KSMTUNED, TMPFILES, settings_files
from lab.report.study import Study
from lab.report.text import advice, conditions, findings, post_2015, provenance, tables
from lab.report.text.method import method
from lab.report.text.summary import summary
from lab.results.derived import publish
from lab.results.export import labels_of

log = logging.getLogger(__name__)


class Section(NamedTuple):
    name: str
    study: Study
    pictures: dict[str, Picture]
    # Memory and throughput under the one setting that the summary speaks of.
    lead: Sequence[Picture] = ()
    prefix: str = ""


def prefixes(studies: Sequence[Study]) -> list[str]:
    """Of each run's files."""
    return [(f"run{place}-" if len(studies) > 1 else "") for place in range(1, len(studies) + 1)]


def _data_uri(picture: Picture) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.files['svg']).decode()}"


def render(sections: Sequence[Section], comparison: Picture | None = None) -> str:
    templates = templating.environment()
    templates.filters["data_uri"] = _data_uri
    templates.globals.update(
        advice=advice,
        findings_text=findings,
        conditions=conditions,
        is_cut=pictures.is_cut,
        method=method,
        post_2015=post_2015,
        provenance=provenance,
        settings_files=settings_files,
        summary=summary,
        tables=tables,
    )
    return templates.get_template("report.html.j2").render(sections=sections, comparison=comparison)


def _section(study: Study, name: str, prefix: str) -> Section:
    view = View(study, View.of(study).findings[:MOST_PANELS])
    made = {one.name: one for one in pictures.by_setting(view) + pictures.across_settings(view)}
    lead = [made["memory"], made["throughput"]]
    if len(view.findings) > 1:
        alone = View(study, [study.lead or view.findings[0]], INLINE)
        lead = [pictures.memory(alone), pictures.throughput(alone)]
    return Section(name, study, made, lead, prefix)


def write(studies: Sequence[Study], folder: Path, *, for_a_paper: bool = False) -> Path:
    """Several runs stand side by side, each with its own analysis; they are never pooled."""
    names = labels_of([study.run for study in studies])
    sections = [_section(*one) for one in zip(studies, names, prefixes(studies), strict=True)]
    comparison = pictures.comparison(studies, names) if len(studies) > 1 else None
    contents = {"report.html": render(sections, comparison).encode(errors="replace")}
    contents |= files_of([comparison] if comparison else [])
    for section in sections:
        contents |= files_of(section.pictures.values(), section.prefix)
        contents |= {section.prefix + name: text.encode() for name, text in settings_files(section.study).items()}
        if for_a_paper:
            contents |= paper.files_of(section.study, section.prefix)
    places = publish(folder, "report", contents, " ".join(study.digest for study in studies))
    for name in (TMPFILES, KSMTUNED):
        if name not in contents and (folder / name).exists():
            log.warning("%s is not from this report, which does not advise it", folder / name)
    return places["report.html"]
