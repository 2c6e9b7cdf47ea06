"""Write report.html, its pictures, and the advised settings."""

import base64
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lab.report import paper, templating
from lab.report.figures import curves, density, pictures
from lab.report.figures.canvas import COLUMN, SCREEN, Picture, files_of
from lab.report.figures.view import MOST_PANELS, View
from lab.report.settings_files import KSMTUNED, TMPFILES, settings_files
from lab.report.study import Labelled, Study, labelled
from lab.report.text import advice, comparison, conditions, findings, post_2015, provenance, tables
from lab.report.text.method import method
from lab.report.text.phrases import NOT_AVAILABLE, arm_name
from lab.report.text.summary import summary
from lab.results.derived import publish

log = logging.getLogger(__name__)
PAGE = "report.html"
_CURVES = ("throughput", "memory")


class Section(NamedTuple):
    study: Study
    name: str
    prefix: str
    pictures: dict[str, Picture]
    # The curves under the one setting that the summary speaks of.
    lead: Sequence[Picture]


def _data_uri(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def render(template: str, **values: object) -> bytes:
    templates = templating.environment()
    templates.filters |= {"data_uri": _data_uri, "arm_name": arm_name}
    templates.globals.update(
        advice=advice,
        comparison_text=comparison,
        findings_text=findings,
        conditions=conditions,
        is_cut=pictures.is_cut,
        method=method,
        not_available=NOT_AVAILABLE,
        post_2015=post_2015,
        provenance=provenance,
        settings_files=settings_files,
        setup_svg=(Path(__file__).with_name("templates") / "setup.svg").read_bytes(),
        summary=summary,
        tables=tables,
    )
    return templates.get_template(template).render(values).encode(errors="replace")


def _under_a_limit(study: Study) -> list[Picture]:
    return [density.curves([study], SCREEN.only("svg"), [name], title="") for name in ("throughput", "latency")]


def _section(run: Labelled) -> Section:
    view = View(run.study, View.of(run.study).findings[:MOST_PANELS])
    made = {one.name: one for one in pictures.by_setting(view) + pictures.across_settings(view)}
    lead = [made[name] for name in _CURVES]
    if run.study.climbs:
        lead = _under_a_limit(run.study)
    elif len(view.findings) > 1:
        lead = [curves.alone(View(run.study, view.findings[:1], SCREEN.only("svg")), name) for name in _CURVES]
    return Section(*run, made, lead)


def write(studies: Sequence[Study], folder: Path, *, for_a_paper: bool = False) -> Path:
    """Several runs stand side by side, each with its own analysis; they are never pooled."""
    sections = [_section(run) for run in labelled(studies)]
    compared = pictures.comparison(studies, SCREEN) if len(studies) > 1 else None
    contents = {PAGE: render("report.html.j2", sections=sections, comparison=compared)}
    if compared:
        contents |= files_of([compared])
    if compared and for_a_paper:
        contents |= files_of([pictures.comparison(studies, COLUMN)], "paper/")
    for section in sections:
        contents |= files_of(section.pictures.values(), section.prefix)
        contents |= {section.prefix + name: text.encode() for name, text in settings_files(section.study).items()}
        if for_a_paper:
            contents |= paper.files_of(section.study, section.prefix)
    places = publish(folder, "report", contents, " ".join(study.digest for study in studies))
    for name in (TMPFILES, KSMTUNED):
        if name not in contents and (folder / name).exists():
            log.warning("%s is not from this report, which does not advise it", folder / name)
    return places[PAGE]


def write_so_far(study: Study) -> Path:
    """For a run that is under way: the curves alone, with no interval and no verdict."""
    view = View(study, View.of(study).findings[: curves.MOST_COLUMNS], SCREEN.only("svg"), with_intervals=False)
    drawn = _under_a_limit(study) if study.climbs else [curves.alone(view, name) for name in _CURVES]
    text = render("so_far.html.j2", study=study, pictures=drawn)
    return publish(study.run.folder, "report", {PAGE: text}, study.digest, quiet=True)[PAGE]
