"""Write report.html and its pictures."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from lab.report import pictures, tables, words
from lab.report.canvas import Picture, save
from lab.report.study import Study
from lab.results import files


def names_of(studies: Sequence[Study]) -> list[str]:
    names = [study.run.name for study in studies]
    return [name if names.count(name) == 1 else f"{name} ({place})" for place, name in enumerate(names, 1)]


def _data_uri(picture: Picture) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.svg).decode()}"


def _section(study: Study, name: str, drawn: Sequence[Picture]) -> dict[str, Any]:
    analysis = study.analysis
    return {
        "name": name,
        "study": study,
        "info": study.run.info,
        "answer": words.answer(study),
        "arms": {label: words.ARM_MEANINGS[arm] for label, arm in analysis.arms.items()},
        "pictures": {picture.name: picture for picture in drawn},
        "panels_cut": len(analysis.findings) > pictures.MOST_PANELS or len(analysis.arms) > pictures.MOST_ARMS,
        "results": [tables.results(study, finding) for finding in analysis.findings],
        "causes": [tables.causes(study, finding) for finding in analysis.findings],
        "beside_2015": words.beside_2015(study),
        "excluded": tables.excluded(study),
        "warnings": tables.warnings(study),
        "facts": tables.facts(study),
        "repeat": None if study.run.info.imported else tables.repeat_command(study),
    }


def write(studies: Sequence[Study], folder: Path) -> Path:
    """Several runs stand side by side, each with its own analysis; they are never pooled."""
    files.make_folder(folder)
    names, several = names_of(studies), len(studies) > 1
    sections = [
        _section(study, name, [save(one, folder, f"run{place}-" * several) for one in pictures.of_run(study)])
        for place, (study, name) in enumerate(zip(studies, names, strict=True), 1)
    ]
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["data_uri"] = _data_uri
    page = templates.get_template("report.html.j2").render(
        sections=sections,
        comparison=save(pictures.comparison(studies, names), folder) if several else None,
        differences=tables.differences(studies, names) if several else None,
    )
    files.replace(folder / "report.html", page.encode(errors="replace"))
    return folder / "report.html"
