"""Write report.html and its pictures."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

from lab.report import conditions, pictures, provenance, tables
from lab.report.answer import answer
from lab.report.canvas import Picture, save
from lab.report.post_2015 import beside_2015
from lab.report.study import Study
from lab.results import files
from lab.results.export import labels_of


class Section(NamedTuple):
    name: str
    study: Study
    pictures: dict[str, Picture]


def _data_uri(picture: Picture) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.svg).decode()}"


def render(sections: Sequence[Section], comparison: Picture | None = None) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["data_uri"] = _data_uri
    templates.globals.update(
        answer=answer,
        beside_2015=beside_2015,
        conditions=conditions,
        is_cut=pictures.is_cut,
        provenance=provenance,
        tables=tables,
    )
    return templates.get_template("report.html.j2").render(sections=sections, comparison=comparison)


def write(studies: Sequence[Study], folder: Path) -> Path:
    """Several runs stand side by side, each with its own analysis; they are never pooled."""
    files.make_folder(folder)
    names, several = labels_of([study.run for study in studies]), len(studies) > 1
    sections = [
        Section(name, study, {one.name: save(one, folder, f"run{place}-" * several) for one in pictures.of_run(study)})
        for place, (study, name) in enumerate(zip(studies, names, strict=True), 1)
    ]
    comparison = save(pictures.comparison(studies, names), folder) if several else None
    files.replace(folder / "report.html", render(sections, comparison).encode(errors="replace"))
    return folder / "report.html"
