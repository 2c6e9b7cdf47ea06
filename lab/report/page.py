"""Write report.html, its pictures, and the advised settings."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lab.report import advice, answer, conditions, memory, pictures, post_2015, provenance, tables, templating
from lab.report.canvas import INLINE, Picture, save
from lab.report.method import method
from lab.report.settings_files import settings_files
from lab.report.study import Study
from lab.report.summary import summary
from lab.report.view import MOST_PANELS, View
from lab.results import files
from lab.results.export import labels_of


class Section(NamedTuple):
    name: str
    study: Study
    pictures: dict[str, Picture]
    # Memory and throughput under the one setting that the summary speaks of.
    lead: Sequence[Picture] = ()
    prefix: str = ""


def prefixes(studies: Sequence[Study]) -> list[str]:
    """Of each run's files."""
    return [f"run{place}-" * (len(studies) > 1) for place in range(1, len(studies) + 1)]


def _data_uri(picture: Picture) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.files['svg']).decode()}"


def render(sections: Sequence[Section], comparison: Picture | None = None) -> str:
    templates = templating.environment()
    templates.filters["data_uri"] = _data_uri
    templates.globals.update(
        advice=advice,
        answer=answer,
        conditions=conditions,
        is_cut=pictures.is_cut,
        memory=memory,
        method=method,
        post_2015=post_2015,
        provenance=provenance,
        settings_files=settings_files,
        summary=summary,
        tables=tables,
    )
    return templates.get_template("report.html.j2").render(sections=sections, comparison=comparison)


def _section(study: Study, name: str, prefix: str, folder: Path) -> Section:
    view = View(study, View.of(study).findings[:MOST_PANELS])
    made = {one.name: save(one, folder, prefix) for one in pictures.by_setting(view) + pictures.across_settings(view)}
    for file, text in settings_files(study).items():
        files.replace(folder / f"{prefix}{file}", text.encode())
    lead = [made["memory"], made["throughput"]]
    if len(view.findings) > 1:
        alone = View(study, [study.lead or view.findings[0]], INLINE)
        lead = [pictures.memory(alone), pictures.throughput(alone)]
    return Section(name, study, made, lead, prefix)


def write(studies: Sequence[Study], folder: Path) -> Path:
    """Several runs stand side by side, each with its own analysis; they are never pooled."""
    files.make_folder(folder)
    names = labels_of([study.run for study in studies])
    sections = [_section(*one, folder) for one in zip(studies, names, prefixes(studies), strict=True)]
    comparison = save(pictures.comparison(studies, names), folder) if len(studies) > 1 else None
    files.replace(folder / "report.html", render(sections, comparison).encode(errors="replace"))
    return folder / "report.html"
