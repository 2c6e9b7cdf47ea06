"""Make the lab's own guests overwrite their common data, as an upgrade or a restart would."""

from contextlib import ExitStack

from lab.fleet.guest import Guest

_DATA = "/run/common/data"
_DONE = "ksmlab: wrote"


class Writers:
    """The bytes stay the same. The write alone splits a merged page, and a running scanner can merge it again."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._asked: list[tuple[Guest, int]] = []

    def start(self, guests: list[Guest], mib: int) -> None:
        # The quotes keep the console's echo of the command from looking like its end.
        command = (
            f"/ksmlab/busybox dd if={_DATA} of={_DATA} conv=notrunc bs=64k count={16 * mib} && echo {_DONE[:-1]}''e\n"
        )
        self._asked = [(guest, guest.console().count(_DONE)) for guest in guests]
        for guest in guests:
            self._cleanup.enter_context(guest.keyboard()).write(command.encode())

    def busy(self) -> int:
        """Count the VMs that are alive and have not yet reported the end of their write."""
        return sum(guest.qemu.alive() and guest.console().count(_DONE) == before for guest, before in self._asked)
