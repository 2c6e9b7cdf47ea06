"""Runs side by side, of one kind or of several. They are never pooled."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from lab.report.figures import curves
from lab.report.figures.canvas import Medium, Picture
from lab.report.figures.view import at_common_counts
from lab.report.kinds import result_of
from lab.report.study import Study, caveats_of, labelled
from lab.report.text import provenance
from lab.report.text.phrases import Statement, TextTable, stated
from lab.words import some_of


def table(studies: Sequence[Study]) -> TextTable:
    rows = []
    for study, name, _ in labelled(at_common_counts(studies)):
        brief = result_of(study).brief
        rows.append([f"{name} ({brief.setting})" if brief.setting else name, brief.memory, brief.speed])
    return TextTable("", ["Run", "Memory", "Speed"], rows, (0, 1, 2))


def summary(studies: Sequence[Study]) -> list[Statement]:
    """Say how each run differs from the first, in its result and in how it was made."""
    (first, first_name, _), *others = labelled(studies)
    statements = []
    for study, name, _ in others:
        reference, result = map(result_of, at_common_counts([first, study]))
        text = "They are different kinds of experiment, so neither's figures can be set against the other's."
        if type(result) is type(reference):
            text = result.against(reference)
        statements.append(Statement(f"{name} against {first_name}", text))
    expected_to_differ = ("started", "plan.seed", "finished")
    keys = [row[0] for row in provenance.differences(studies).rows if row[0] not in expected_to_differ]
    plan_keys = [key.removeprefix("plan.") for key in keys if key.startswith("plan.")]
    return [
        *statements,
        *stated("They differ in", f"{some_of(plan_keys or keys, 5)}." if keys else None),
        *stated("Note", *caveats_of(studies)),
    ]


def slide(
    studies: Sequence[Study],
    medium: Medium,
    names: Sequence[str] = (),
    *,
    title: str | None = None,
    labels: Collection[str] | None = None,
) -> Picture:
    """Each run is drawn as its own kind is. Without `names` it shows the first run's quantities."""
    return curves.side_by_side(
        studies,
        medium,
        names or result_of(studies[0]).quantities,
        title=title,
        labels=labels,
        columns_of=lambda view, shown: result_of(view.study).columns(view, shown),
    )


def picture(studies: Sequence[Study], medium: Medium) -> Picture:
    """Draw as many of the runs as fit in a slide, for the top of the page."""
    return replace(slide(studies[: curves.MOST_COLUMNS], medium), name="comparison")
