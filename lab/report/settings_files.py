"""The advised settings as files for an operator to install. The lab never installs them."""

from lab.analysis.advice import Advice
from lab.analysis.rates import ADVISOR, Tuning
from lab.host import ksmtuned
from lab.policy import Enable
from lab.report.study import Study
from lab.report.templating import fill

TMPFILES = "ksm.conf"
KSMTUNED = "ksmtuned.conf"
_KSMTUNED_WRITES = ("pages_to_scan", "sleep_millisecs", "run")
_KERNEL_DEFAULTS = {"advisor_mode": "none", "smart_scan": 1, "use_zero_pages": 0, "max_page_sharing": 256}


def _for_ksmtuned(tuning: Tuning, host_mib: object, enable: str) -> str | None:
    """The text of a ksmtuned.conf that makes ksmtuned scan at this speed, or None if it cannot."""
    if tuning.get("advisor_mode") == ADVISOR or not isinstance(host_mib, int) or host_mib <= 0:
        return None
    pages = tuning["pages_to_scan"]
    sleep = int(tuning["sleep_millisecs"])
    if (nominal := ksmtuned.nominal_sleep(sleep, host_mib)) is None:
        return None
    return fill(KSMTUNED, enable=enable, pages=pages, sleep=sleep, nominal_sleep=nominal, host_mib=host_mib)


def settings_files(study: Study, advice: Advice | None) -> dict[str, str]:
    """The text of each file, by its name. Where ksmtuned runs it gets the scan speed, and tmpfiles the rest."""
    host = study.run.info.host
    if advice is None or advice.tuning is None or advice.enable is Enable.NO:
        return {}
    has_ksmtuned = host.get("ksmtuned") is True
    text = _for_ksmtuned(advice.tuning, host.get("memory_mib"), advice.enable) if has_ksmtuned else None
    if text is None:
        return {TMPFILES: fill(TMPFILES, enable=advice.enable, tuning=advice.tuning, beside_ksmtuned=False)}
    rest = {
        name: value
        for name, value in advice.tuning.items()
        if name not in _KSMTUNED_WRITES and value != _KERNEL_DEFAULTS.get(name)
    }
    files = {KSMTUNED: text}
    if rest:
        files[TMPFILES] = fill(TMPFILES, enable=advice.enable, tuning=rest, beside_ksmtuned=True)
    return files
