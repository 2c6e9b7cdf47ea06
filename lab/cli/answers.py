"""A report on the terminal: the picture, one table and the short answer; or everything."""

from collections.abc import Sequence
from pathlib import Path

from rich.text import Text

from lab.analysis.intervals import MIN_REPEATS
from lab.cli.chart import chart
from lab.cli.console import out, print_statements, print_table
from lab.cli.output import printable, resume_command, say
from lab.report.study import Study, labelled
from lab.report.text import comparison, conditions, provenance, tables
from lab.report.text.phrases import TextTable
from lab.report.text.summary import answer, summary
from lab.results.finding import recordings


def _print_table(table: TextTable) -> None:
    out.print(printable(f"\n{table.title}" if table.title else ""))
    # Units go on a second line, which leaves the width to the numbers.
    header = [heading.replace(", ", "\n").replace(" (", "\n(") for heading in table.header]
    print_table(header, table.rows, left=table.text_columns)


def _print_in_full(study: Study, name: str, prefix: str) -> None:
    out.print(printable(" ".join([f"\nRun {name}.", *study.caveats])), style="bold")
    results = [tables.results(study, finding) for finding in study.analysis.findings]
    for table in results + tables.level_effects(study) + tables.rates(study):
        _print_table(table)
    out.print(tables.results_key(study))
    print_statements([*conditions.in_detail(study), *answer(study, prefix)], spaced=True)


def _print_how_to_sharpen(study: Study) -> None:
    """For a run of one's own that has ended without a verdict. The advice has its own next step."""
    run, lead = study.run, study.lead
    if (
        not (run.info.finished and lead and lead.effect)
        or study.advice
        or study.climbs
        or run.folder.resolve() in recordings()
    ):
        return
    if lead.repeats_to_settle or lead.effect.repeats < MIN_REPEATS:
        out.print(
            Text.assemble(("Run it longer: ", "bold"), printable(f"{resume_command(run.folder)} --minutes 30")),
            soft_wrap=True,
        )


def _print_one(study: Study) -> None:
    if study.lead and study.valid:
        out.print()
        out.print(chart(study, study.lead, out))
    if study.valid and (short := tables.short(study)):
        _print_table(short[0])
        if why := tables.own_turns(study):
            out.print(why)
    out.print()
    print_statements(summary(study))
    _print_how_to_sharpen(study)


def show(studies: Sequence[Study], *, full: bool) -> None:
    if full:
        for one in labelled(studies):
            _print_in_full(*one)
    if len(studies) == 1:
        _print_one(studies[0])
        return
    if full:
        _print_table(provenance.differences(studies)._replace(title="What differs between the runs"))
    _print_table(comparison.table(studies))
    out.print()
    print_statements(comparison.summary(studies))


def say_where(page: Path) -> None:
    say(f"Page and pictures: {page}")
