"""When KSM is worth its risks, and what RAM to keep free. A sweep's advice and that of `inspect` both follow this.

These are the lab's choices, not measurements. The module runs on Python 3.9.
"""

from enum import Enum

# KSM must save this share of the RAM, and may cost this share of the speed and of the p99 latency.
WORTH = 0.1
# Guests that hold data in less of their RAM than this say little about guests that fill it.
ENOUGH_TOUCHED = 0.5
# This share of the saving is kept free, since a merged page splits when its guest writes to it, as in a reboot.
LEAST_RESERVE = 0.25
RISK = (
    "KSM opens a side channel: by timing a write, one guest can learn which pages another holds. Never turn it on"
    " between tenants who distrust each other."
)


class Enable(str, Enum):
    """The answer to whether KSM should be on. The members go from the least in favour to the most."""

    NO = "no"
    UNSURE = "unsure"
    YES = "yes"

    def __str__(self) -> str:
        return self.value


def on_memory(least_share: float, most_share: float) -> Enable:
    """Decide from the bounds of the share of RAM that KSM saves."""
    if least_share >= WORTH:
        return Enable.YES
    return Enable.NO if most_share < WORTH else Enable.UNSURE


def holds_little(data_mib: float, ram_mib: float) -> bool:
    return data_mib < ENOUGH_TOUCHED * ram_mib


def host_reserve_mib(host_mib: int) -> int:
    """The RAM to leave for the host's own kernel, page tables, page cache and daemons."""
    return round(1024 + 0.05 * host_mib)
