"""The saving is the difference in RAM used between the states."""

from dataclasses import astuple

import pytest

from lab.analysis.saving import saving_in
from tests.made_up import analysed, changed, operator_rows


def saved(rows, **contrast):
    analysis = analysed(rows, **contrast)
    return saving_in(analysis.headline.table, analysis.merged, analysis.unmerged, analysis.confidence)


def test_it_includes_what_splitting_huge_pages_frees_and_its_parts_add_up():
    saving = saved(operator_rows(shared=50, zeros=20, released=120))
    assert (saving.vms, saving.used.before, saving.mib) == (8, 2920, 8 * (50 + 120 - 2))
    assert astuple(saving.parts) == (8 * 30, 8 * 20, 8 * 120, 0, -8 * 2)


def test_only_repeats_with_both_states_count():
    rows = changed(operator_rows(), lambda row: (row.repeat, row.label) == (1, "off"), valid=False)
    saving = saved(changed(rows, lambda row: row.repeat == 1, pss_mib=9999, saved_mib=9999))
    assert saving.used.repeats == 2
    assert saving.mib == pytest.approx(sum(astuple(saving.parts))) == 1024


def test_the_unmerged_state_is_its_baseline_whatever_the_contrast():
    rows = operator_rows()
    rows += changed(operator_rows(shared=110)[1::2], ksm="merged", label="merged")
    saving = saved(rows, label="scanning", baseline="merged")
    assert (saving.label, saving.baseline, saving.mib) == ("scanning", "off", 1024)


def test_imported_rows_give_what_they_have():
    rows = changed(operator_rows(), pss_mib=None)
    saving = saved(rows)
    assert (saving.mib, saving.with_qemu, saving.parts) == (8 * 130, False, None)
    assert saved(changed(rows, guest_ram_mib=None)) is None
