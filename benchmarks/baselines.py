"""The floor that the curve is measured against: bare QEMU in the lab's sandbox, with its image, devices and CPUs."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from functools import partial

from benchmarks.measuring import Figures, timed
from lab import interrupts, process
from lab.fleet import domain
from lab.fleet.balancer import API_PORT, configuration
from lab.fleet.spec import BALANCER, Layout, Slot
from lab.load.generator import Local
from lab.load.tools import TOOLS, LoadSpec
from lab.plan.values import spell_counts
from lab.rig.preparation import Lab
from lab.sandbox.namespaces import BRIDGE, IMAGE, Sandbox, sandbox

TIMEOUT_S = 900


@contextlib.contextmanager
def empty_sandbox(lab: Lab, slots: int) -> Iterator[Sandbox]:
    with sandbox(lab.images[lab.setting].folder, lab.acceleration.accel, huge_pages=lab.setting.huge_pages) as box:
        lab.custody.own(box.pid)
        box.path(domain.BALANCER_CONFIG).write_bytes(configuration(Layout(slots), lab.setting.workload.spec))
        yield box


def _serves(lab: Lab, box: Sandbox, slot: Slot) -> bool:
    console = box.path(slot.console)
    if not console.exists() or b"ksmlab: booted" not in console.read_bytes():
        return False
    port = API_PORT if slot == BALANCER else 80
    with contextlib.suppress(OSError), box.connect(slot.address, port, 30) as connection:
        if slot == BALANCER:
            return True
        connection.sendall(f"GET {lab.setting.workload.spec.path} HTTP/1.0\r\n\r\n".encode())
        return b" 200 " in connection.recv(100)
    return False


def _disks(slot: Slot) -> list[str]:
    return [f"{IMAGE}/root.img", *([domain.BALANCER_CONFIG] if slot == BALANCER else [])]


def _cpus(lab: Lab, slot: Slot) -> str:
    return spell_counts(
        lab.placements[lab.setting].balancer if slot == BALANCER else lab.placements[lab.setting].guests
    )


def _qemu(lab: Lab, box: Sandbox, slot: Slot) -> process.Child:
    tap = f"tap{slot.number}"
    batch = f"tuntap add {tap} mode tap\nlink set {tap} master {BRIDGE} up\n".encode()
    process.run([*box.enter(mounts=True), "ip", "-batch", "-"], feed=batch)
    cpu = "host" if lab.acceleration.accel == "kvm" else "qemu64,-svm,+rdrand"
    accel = "kvm" if lab.acceleration.accel == "kvm" else "tcg,tb-size=32"
    argv = [
        *("qemu-system-x86_64", "-accel", accel, "-cpu", cpu, "-m", "256"),
        *("-machine", "pc,usb=off,hpet=off"),
        *("-nodefaults", "-no-user-config", "-display", "none", "-serial", f"file:{slot.console}"),
        *("-kernel", f"{IMAGE}/kernel", "-initrd", f"{IMAGE}/initrd"),
        *("-append", f"{domain.KERNEL_ARGS} {slot.kernel_args}"),
        *("-netdev", f"tap,id=net,ifname={tap},script=no,downscript=no"),
        *("-device", f"virtio-net-pci,netdev=net,rombar=0,mac={slot.mac}"),
        *(word for disk in _disks(slot) for word in ("-drive", f"file={disk},format=raw,if=virtio,readonly=on")),
    ]
    return process.spawn(["taskset", "--cpu-list", _cpus(lab, slot), *box.enter(mounts=True), *argv])


def _first_requests(lab: Lab, box: Sandbox, slots: Sequence[Slot]) -> None:
    placement, plan, path = lab.placements[lab.setting], lab.setting.plan, lab.setting.workload.spec.path
    web = [slot for slot in slots if slot != BALANCER]
    jobs = [LoadSpec(f"http://{slot.address}{path}", 8, requests=plan.guest_warmup_requests) for slot in web]
    process.for_each(partial(Local(box, placement.load).run, TOOLS["ab"]), jobs, at_once=len(placement.guests))


def bare_qemu(lab: Lab, slots: Sequence[Slot], at_once: int) -> Figures:
    """No libvirt and no balancer's checks. The clock starts once the network exists, and stops when all serve."""
    figures: Figures = {}
    with interrupts.Cleanup() as cleanup:
        # Collected last: the sandbox's end is what stops them.
        children = cleanup.enter_context(contextlib.ExitStack())
        box = cleanup.enter_context(empty_sandbox(lab, len(slots)))
        waiting, booting = list(slots), list[Slot]()

        def all_serve() -> bool:
            booting[:] = [slot for slot in booting if not _serves(lab, box, slot)]
            while waiting and len(booting) < at_once:
                booting.append(waiting.pop(0))
                children.callback(process.end, _qemu(lab, box, booting[-1]))
            return not booting

        time.sleep(1)  # the sandbox's libvirtd, unused here, has then finished starting
        with timed(figures):
            process.wait_for("bare QEMU guests", all_serve, timeout_s=TIMEOUT_S, every_s=0.05)
        with timed(figures, "first requests"):
            _first_requests(lab, box, slots)
    return figures
