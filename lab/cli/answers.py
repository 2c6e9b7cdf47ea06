"""A report on the terminal: the picture, one table and the short answer; or everything."""

from collections.abc import Sequence
from pathlib import Path

from lab.cli.chart import chart
from lab.cli.console import out, print_statements, print_table
from lab.cli.output import printable, resume_command, say
from lab.report.kinds import result_of, several
from lab.report.kinds.result import Result
from lab.report.study import Study, labelled
from lab.report.text import conditions, longer, provenance, tables
from lab.report.text.phrases import TextTable
from lab.results.finding import recordings


def _print_table(table: TextTable) -> None:
    out.print(printable(f"\n{table.title}" if table.title else ""))
    # Units go on a second line, which leaves the width to the numbers.
    header = [heading.replace(", ", "\n").replace(" (", "\n(") for heading in table.header]
    print_table(header, table.rows, left=table.text_columns)


def _print_in_full(study: Study, name: str, prefix: str) -> None:
    out.print(printable(" ".join([f"\nRun {name}.", *study.caveats])), style="bold")
    result = result_of(study)
    results = [tables.results(study, finding) for finding in study.analysis.findings]
    if result.shows_speeds:
        results += [tables.state_effects(study, finding) for finding in study.analysis.findings]
    for table in results + result.level_tables + tables.rates(study):
        if table.rows:
            _print_table(table)
    out.print(tables.results_key(study))
    print_statements([*conditions.in_detail(study), *result.answer(prefix)], spaced=True)


def _print_one(result: Result) -> None:
    study = result.study
    if drawn := chart(result, out):
        out.print()
        out.print(drawn)
    short_tables, _ = result.short_tables
    for table in short_tables:
        _print_table(table)
        if why := tables.own_turns(study):
            out.print(why)
    out.print()
    print_statements(result.summary())
    run = study.run
    # Advice has its own next step, and a shipped recording is not the user's to extend.
    if result.repeats_needed and not result.advice and run.folder.resolve() not in recordings():
        step = longer.how_to_settle(study, result.repeats_needed, resume_command(run.folder))
        out.print(printable(step), soft_wrap=True)


def show(studies: Sequence[Study], *, full: bool) -> None:
    if full:
        for run in labelled(studies):
            _print_in_full(*run)
    if len(studies) == 1:
        _print_one(result_of(studies[0]))
        return
    if full:
        _print_table(provenance.differences(studies)._replace(title="What differs between the runs"))
    _print_table(several.table(studies))
    out.print()
    print_statements(several.summary(studies))


def say_where(page: Path) -> None:
    say(f"Page and pictures: {page}")
