"""The closed sets that a plan chooses from. Where a plan says `auto`, the lab picks one of these."""

from enum import StrEnum


class Accel(StrEnum):
    KVM = "kvm"
    TCG = "tcg"


class Firmware(StrEnum):
    BIOS = "bios"
    UEFI = "uefi"


class Pairing(StrEnum):
    """How an arm meets its baseline: on a second pool of guests, or on the same guests a little later."""

    TWINS = "twins"
    TOGGLE = "toggle"
