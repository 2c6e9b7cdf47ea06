"""What KSM did to the memory, in words."""

from lab.analysis.capacity import Touched
from lab.analysis.saving import Parts, Saving
from lab.analysis.sharing import sharing
from lab.report.phrases import Statement, counted, mib, stated, vms
from lab.report.study import Study


def size(saving: Saving) -> str:
    if saving.bounds_mib is None:
        return f"{mib(saving.mib)} MiB (no interval from {counted(saving.used.repeats, 'repeat')})"
    return f"{mib(saving.mib)} MiB (95% interval {' to '.join(map(mib, saving.bounds_mib))})"


def named_parts(parts: Parts, *, huge_pages: bool) -> dict[str, float]:
    named = {
        "duplicate pages": parts.duplicates_mib,
        "pages of zeros": parts.zeros_mib,
        "freed by splitting huge pages" if huge_pages else "other changes in the guests' RAM": parts.released_mib,
        "QEMU's own memory": parts.qemu_mib,
        "KSM's bookkeeping": parts.bookkeeping_mib,
    }
    return {name: amount for name, amount in named.items() if amount is not None}


def _told(saving: Saving, *, huge_pages: bool) -> list[str]:
    counting = "QEMU and the balancer included" if saving.with_qemu else "without QEMU's own memory"
    told = [
        f"With {vms([saving.vms])}, KSM saved {size(saving)} in the arm '{saving.label}', read after the load.",
        f"That is {saving.share:.0%} of the {mib(saving.used.before)} MiB in use without it, {counting}.",
    ]
    if parts := saving.parts:
        amounts = [
            f"{name} {mib(one)}" for name, one in named_parts(parts, huge_pages=huge_pages).items() if round(one)
        ]
        told += [f"Its parts, in MiB: {', '.join(amounts)}."] * bool(amounts)
        told += ["Busier guests would have fewer pages of zeros."] * bool(round(parts.zeros_mib or 0))
        told += ["KSM's bookkeeping is not known, and is in no figure here."] * (parts.bookkeeping_mib is None)
    return told


def without_a_saving(study: Study) -> str:
    if shared := sharing(study.analysis):
        return (
            f"With {vms([shared.vms])}, {mib(shared.saved_mib)} MiB were merged. The whole saving is not known: it"
            " takes the RAM in use both with KSM and without."
        )
    return "Not available. This run does not have the RAM in use both with KSM and without."


def _saved(study: Study) -> list[Statement]:
    saving, headline, shared = study.saving, study.analysis.headline, sharing(study.analysis)
    if saving is None or headline is None:
        return [Statement("Memory saved", without_a_saving(study))]
    found = stated("Memory saved", *_told(saving, huge_pages=headline.setting["huge_pages"] is True))
    if shared and shared.more_guests is not None:
        found += stated(
            "Room for more",
            f"The saving would hold about {counted(shared.more_guests, 'more such guest')}. This is an extrapolation:",
            "it assumes that they stay as alike and as small as these, keeps no reserve, and ignores their CPU.",
        )
    return found


def by_setting(study: Study) -> str | None:
    if len(study.savings) < 2:
        return None
    counts = {saving.vms for saving in study.savings.values()}
    each = [
        f"{mib(saving.mib)} MiB ({saving.share:.0%}) with {study.name_of(setting)}"
        + f" at {vms([saving.vms])}" * (len(counts) > 1)
        for setting, saving in study.savings.items()
    ]
    return f"{f'At {vms(list(counts))} ' * (len(counts) == 1)}KSM saved {'; '.join(each)}."


def touched(found: Touched) -> str:
    return f"hold data in only {mib(found.mib)} of their {found.of_mib:,} MiB ({found.share:.0%})"


def untouched(study: Study) -> str | None:
    little = {setting: found for setting, found in study.touched.items() if found.is_little}
    if not little:
        return None
    headline = study.analysis.headline
    setting = headline.setting if headline and headline.setting in little else next(iter(little))
    name, others = study.name_of(setting), len(little) - 1
    return (
        f"{f'With {name} the' if name else 'The'} guests {touched(little[setting])}"
        + f", and under half in {counted(others, 'other setting')}" * bool(others)
        + ". Guests that fill their RAM may share far less of it."
    )


def in_the_answer(study: Study) -> list[Statement]:
    return [
        *_saved(study),
        *stated("Memory saved, by setting", by_setting(study)),
        *stated("Little RAM touched", untouched(study)),
    ]
