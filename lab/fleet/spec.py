"""What the VMs of a fleet are, and where each sits."""

from dataclasses import dataclass
from pathlib import Path

from lab.plan.attachments import Attachment
from lab.plan.values import Accel, Firmware
from lab.plan.workload import Workload
from lab.sandbox.namespaces import LAB, PREFIX_LENGTH

POOL_NAMES = ("web", "twin")


@dataclass(frozen=True)
class OwnDisk:
    """A user's disk that has been examined, and is held open for reading."""

    file: Attachment
    fd: int
    format: str
    virtual_bytes: int
    firmware: Firmware
    user_data: bytes | None


@dataclass(frozen=True)
class GuestSpec:
    """What every web VM of a fleet is made from."""

    image: Path
    accel: Accel
    workload: Workload
    memory_mib: int
    huge_pages: bool = False
    kernel_args: str = ""
    boot_timeout_s: float = 180
    vcpus: int = 1
    # With a disk, the web VMs boot that, and only the balancer boots the image.
    disk: OwnDisk | None = None
    # A VM that does nothing for this long is given up.
    hang_limit_s: float = 60
    free_page_reporting: bool = False
    # Under a RAM limit, this is the cgroup that the web VMs join.
    group: Path | None = None
    # The emulator loads this plugin, from a path in the sandbox. It writes to each slot's `plugin_log`.
    plugin: str | None = None


@dataclass(frozen=True)
class Layout:
    """A fleet's pools of web VMs, and whose RAM KSM may touch."""

    # The most web VMs that one pool can hold.
    slots: int
    pools: int = 1
    # KSM may merge this pool. It is None where the lab has no custody of KSM, which must then reach no VM.
    merging_pool: int | None = 0
    merges_balancer: bool = False

    def slots_of(self, pool: int) -> list["Slot"]:
        return [Slot(number, pool) for number in range(1, self.slots + 1)]


@dataclass(frozen=True, order=True)
class Slot:
    """A VM's place on the lab's network. Number 0 is the balancer."""

    number: int
    pool: int = 0

    @property
    def name(self) -> str:
        return f"{POOL_NAMES[self.pool]}{self.number}" if self.number else "balancer"

    @property
    def address(self) -> str:
        return f"10.77.{self.pool + 1}.{self.number}" if self.number else "10.77.0.2"

    @property
    def mac(self) -> str:
        return f"52:54:00:77:{self.pool + 1:02x}:{self.number:02x}"

    @property
    def kernel_args(self) -> str:
        """These tell the lab's own guest its name and its address."""
        return f"ksmlab_name={self.name} ksmlab_address={self.address}/{PREFIX_LENGTH}"

    @property
    def console(self) -> str:
        """The file in the sandbox to which its serial console is logged."""
        return f"{LAB}/console/{self.name}.log"

    @property
    def plugin_log(self) -> str:
        return f"{LAB}/{self.name}.lines"


BALANCER = Slot(0)
