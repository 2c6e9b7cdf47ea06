"""Write report.html, its pictures, and the advised settings."""

import base64
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lab.analysis.intervals import DESCRIPTIVE
from lab.report import paper, templating
from lab.report.figures import curves, pictures
from lab.report.figures.canvas import COLUMN, SCREEN, Picture, files_of
from lab.report.figures.view import MOST_PANELS, View, leading
from lab.report.kinds import result_of, several
from lab.report.kinds.result import Result
from lab.report.settings_files import KSMTUNED, TMPFILES
from lab.report.study import Study, labelled
from lab.report.text import advice, conditions, post_2015, provenance, tables
from lab.report.text.phrases import NOT_AVAILABLE, state_name
from lab.results.derived import publish

log = logging.getLogger(__name__)
PAGE = "report.html"


class Section(NamedTuple):
    result: Result
    name: str
    prefix: str
    pictures: dict[str, Picture]
    # The curves under the one setting that the summary speaks of.
    lead: Sequence[Picture]


def _data_uri(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def render(template: str, **values: object) -> bytes:
    templates = templating.environment()
    templates.filters |= {"data_uri": _data_uri, "state_name": state_name}
    templates.globals.update(
        advice=advice,
        descriptive=DESCRIPTIVE,
        conditions=conditions,
        is_cut=pictures.is_cut,
        not_available=NOT_AVAILABLE,
        post_2015=post_2015,
        provenance=provenance,
        setup_svg=(Path(__file__).with_name("templates") / "setup.svg").read_bytes(),
        several=several,
        tables=tables,
    )
    return templates.get_template(template).render(values).encode(errors="replace")


def _section(study: Study, name: str, prefix: str) -> Section:
    result = result_of(study)
    view = View(study, study.lead_first[:MOST_PANELS])
    drawn = pictures.by_setting(view) + result.own_pictures(view) + pictures.across_settings(view)
    by_name = {picture.name: picture for picture in drawn}
    # The top of the page shows only the leading setting, so the pictures can be reused only if there is no other.
    reusable = by_name if len(view.findings) < 2 else {}
    lead = result.lead_pictures(leading(study, 1, SCREEN.only("svg")), reusable)
    return Section(result, name, prefix, by_name, lead)


def write(studies: Sequence[Study], folder: Path, *, for_a_paper: bool = False) -> Path:
    """Write the report and return the page's path. Several runs stand side by side, and are never pooled."""
    sections = [_section(*run) for run in labelled(studies)]
    compared = several.picture(studies, SCREEN) if len(studies) > 1 else None
    contents = {PAGE: render("report.html.j2", sections=sections, comparison=compared)}
    if compared:
        contents |= files_of([compared])
    if compared and for_a_paper:
        contents |= files_of([several.picture(studies, COLUMN)], "paper/")
    for section in sections:
        contents |= files_of(section.pictures.values(), section.prefix)
        contents |= {section.prefix + name: text.encode() for name, text in section.result.settings_files.items()}
        if for_a_paper:
            contents |= paper.files_of(section.result, section.prefix)
    places = publish(folder, "report", contents, " ".join(study.digest for study in studies))
    for name in (TMPFILES, KSMTUNED):
        if name not in contents and (folder / name).exists():
            log.warning("%s is not from this report, which does not advise it", folder / name)
    return places[PAGE]


def write_so_far(study: Study) -> Path:
    """Write the page of a run that is under way: the curves alone, with no interval and no verdict."""
    view = View(study, study.lead_first[: curves.MOST_COLUMNS], SCREEN.only("svg"), with_intervals=False)
    drawn = result_of(study).lead_pictures(view, {})
    text = render("so_far.html.j2", study=study, pictures=drawn)
    return publish(study.run.folder, "report", {PAGE: text}, study.digest, quiet=True)[PAGE]
