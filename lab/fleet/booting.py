"""Why a guest did not come up, and what to do about it."""

from lab import process
from lab.errors import Mishap
from lab.fleet.guest import Guest
from lab.fleet.spec import GuestSpec

_LONGER = "a slow boot needs --set boot_timeout_seconds=SECONDS"


def failure(guest: Guest, spec: GuestSpec, *, has_address: bool | None) -> Mishap:
    """`has_address` is None for the lab's own image, which needs no DHCP."""
    name, waited, trouble = guest.seat.name, f"{spec.boot_timeout_s:g} s", guest.trouble()
    if trouble and "out of memory" in trouble:
        fix = "give the guests more --memory"
    elif has_address is None:
        trouble = trouble or f"{name} was not serving after {waited} ({guest.last_answer})"
        fix = "check the workload's start and path; a large one may need more --memory or boot_timeout_seconds"
    elif trouble:
        fix = "check that the disk boots from virtio, and has --memory enough"
    elif not has_address:
        trouble = f"{name} asked for no address by DHCP within {waited}"
        fix = (
            f"have it use DHCP on {spec.workload.interface} whatever its MAC, or name the card that it expects with"
            f" --set interface=ens3. If it did not boot, try the other of --set firmware=bios|uefi; {_LONGER}"
        )
    else:
        trouble = f"{name} has its address, but was not serving after {waited} ({guest.last_answer})"
        fix = (
            "check --port and --path, which must give status 200, and that the server starts at boot, listens on all"
            f" addresses and is let through the guest's firewall. Guests can install nothing; {_LONGER}"
        )
    console = guest.console()
    ending = f"Its console ends:\n{process.tail(console, 25)}" if console else "Its serial console is empty."
    return Mishap(f"{trouble}\n{ending}{guest.last_words()}", fix)
