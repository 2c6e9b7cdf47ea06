"""What the lab is measured against. Both run in the lab's sandbox, with its image, devices and CPUs."""

import contextlib
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.measuring import Figures, lab_for, timed
from lab import interrupts, process
from lab.control.merging import merge_until_level
from lab.fleet import domain
from lab.fleet.balancer import API_PORT, Balancer, configuration
from lab.fleet.spec import BALANCER, Layout, Slot
from lab.host.sysfs import spell_cpus
from lab.load.generator import Local
from lab.load.tools import TOOLS, LoadSpec
from lab.rig.preparation import Lab
from lab.sandbox.namespaces import BRIDGE, IMAGE, Sandbox, sandbox

KERNEL_DEFAULTS = {"advisor_mode": "none", "pages_to_scan": "100", "sleep_millisecs": "20", "smart_scan": "1"}
TIMEOUT_S = 900


@contextlib.contextmanager
def empty_sandbox(lab: Lab, slots: int) -> Iterator[Sandbox]:
    with sandbox(lab.images[lab.cell].folder, lab.acceleration.accel, huge_pages=lab.cell.huge_pages) as box:
        lab.custody.own(box.pid)
        box.path(domain.BALANCER_CONFIG).write_bytes(configuration(Layout(slots), lab.cell.workload.spec))
        yield box


def _serves(lab: Lab, box: Sandbox, slot: Slot) -> bool:
    console = box.path(slot.console)
    if not console.exists() or b"ksmlab: booted" not in console.read_bytes():
        return False
    port = API_PORT if slot == BALANCER else 80
    with contextlib.suppress(OSError), box.connect(slot.address, port, 30) as connection:
        if slot == BALANCER:
            return True
        connection.sendall(f"GET {lab.cell.workload.spec.path} HTTP/1.0\r\n\r\n".encode())
        return b" 200 " in connection.recv(100)
    return False


def _disks(slot: Slot) -> list[str]:
    return [f"{IMAGE}/root.img", *([domain.BALANCER_CONFIG] if slot == BALANCER else [])]


def _cpus(lab: Lab, slot: Slot) -> str:
    return spell_cpus(lab.placements[lab.cell].balancer if slot == BALANCER else lab.placements[lab.cell].guests)


def _qemu(lab: Lab, box: Sandbox, slot: Slot, kernel_args: str, rdrand: bool) -> process.Child:
    tap = f"tap{slot.number}"
    batch = f"tuntap add {tap} mode tap\nlink set {tap} master {BRIDGE} up\n".encode()
    process.run([*box.enter(mounts=True), "ip", "-batch", "-"], feed=batch)
    cpu = "host" if lab.acceleration.accel == "kvm" else "qemu64,-svm" + (",+rdrand" if rdrand else "")
    accel = "kvm" if lab.acceleration.accel == "kvm" else "tcg,tb-size=32"
    argv = [
        *("qemu-system-x86_64", "-accel", accel, "-cpu", cpu, "-m", "256"),
        *("-machine", "pc,usb=off,hpet=off"),
        *("-nodefaults", "-no-user-config", "-display", "none", "-serial", f"file:{slot.console}"),
        *("-kernel", f"{IMAGE}/kernel", "-initrd", f"{IMAGE}/initrd", "-append", f"{kernel_args} {slot.kernel_args}"),
        *("-netdev", f"tap,id=net,ifname={tap},script=no,downscript=no"),
        *("-device", f"virtio-net-pci,netdev=net,rombar=0,mac={slot.mac}"),
        *(word for disk in _disks(slot) for word in ("-drive", f"file={disk},format=raw,if=virtio,readonly=on")),
    ]
    return process.spawn(["taskset", "--cpu-list", _cpus(lab, slot), *box.enter(mounts=True), *argv])


def _first_requests(lab: Lab, box: Sandbox, slots: Sequence[Slot]) -> None:
    placement, plan, path = lab.placements[lab.cell], lab.cell.plan, lab.cell.workload.spec.path
    web = [slot for slot in slots if slot != BALANCER]
    jobs = [LoadSpec(f"http://{slot.address}{path}", 8, requests=plan.guest_warmup_requests) for slot in web]
    with ThreadPoolExecutor(len(placement.guests)) as pool:
        list(pool.map(partial(Local(box, placement.load).run, TOOLS["ab"]), jobs))


def bare_qemu(lab: Lab, slots: Sequence[Slot], at_once: int, *, tuned: bool = True, warm: bool = False) -> Figures:
    """No libvirt and no balancer's checks. The clock starts once the network exists, and stops when all serve."""
    figures: Figures = {}
    kernel_args = domain.KERNEL_ARGS if tuned else domain.BASE_ARGS
    with interrupts.Cleanup() as cleanup:
        # Collected last: the sandbox's end is what stops them.
        children = cleanup.enter_context(contextlib.ExitStack())
        box = cleanup.enter_context(empty_sandbox(lab, len(slots)))
        waiting, booting = list(slots), list[Slot]()

        def all_serve() -> bool:
            booting[:] = [slot for slot in booting if not _serves(lab, box, slot)]
            while waiting and len(booting) < at_once:
                booting.append(waiting.pop(0))
                children.callback(process.end, _qemu(lab, box, booting[-1], kernel_args, rdrand=tuned))
            return not booting

        time.sleep(1)  # the sandbox's libvirtd, unused here, has then finished starting
        with timed(figures):
            process.wait_for("bare QEMU guests", all_serve, timeout_s=TIMEOUT_S, every_s=0.05)
        if warm:
            with timed(figures, "first requests"):
                _first_requests(lab, box, slots)
    return figures


def _virt_install(lab: Lab, box: Sandbox, slot: Slot) -> None:
    options = domain.virt_install_options(lab.acceleration.accel)
    options |= {
        "name": slot.name,
        "vcpus": f"1,cpuset={_cpus(lab, slot)}",
        "boot": options["boot"].replace("=quiet", f'="{domain.KERNEL_ARGS} {slot.kernel_args}"'),
        "serial": f"pty,log.file={slot.console}",
    }
    extra = [f"--disk={domain.disk_option(disk)}" for disk in _disks(slot)[1:]]
    argv = ["virt-install", "--import", "--transient", "--noautoconsole", "--check=all=off"]
    argv += [*(f"--{key}={value}" for key, value in options.items()), *extra]
    process.run([*box.enter(mounts=True), *argv], timeout_s=TIMEOUT_S, env=domain.OWN_HOME, stdout=subprocess.DEVNULL)


def by_hand(counts: Sequence[int], seconds: int, warmup_s: int) -> Figures:
    """virt-install for each guest in turn, without waiting for it to boot; ksmd at its defaults; the lab's loads."""
    figures: Figures = {}
    with timed(figures), lab_for(vms=list(counts)) as lab, empty_sandbox(lab, max(counts)) as box:
        lab.custody.unmerge()
        lab.custody.confine_ksmd(lab.placements[lab.cell].guests)
        process.wait_for("libvirtd", box.libvirtd_listens, timeout_s=60)
        load, path, running = Local(box, lab.placements[lab.cell].load), lab.cell.workload.spec.path, 0
        for vms in counts:
            slots, running = [Slot(number) for number in range(running, vms + 1)], vms + 1
            with timed(figures, "of which booting"):
                for slot in slots:
                    _virt_install(lab, box, slot)
                for slot in slots:
                    process.wait_for(slot.name, partial(_serves, lab, box, slot), timeout_s=TIMEOUT_S, every_s=0.05)
            web = [slot for slot in slots if slot != BALANCER]
            for slot in web:
                load.run(
                    TOOLS["ab"],
                    LoadSpec(f"http://{slot.address}{path}", 8, requests=lab.cell.plan.guest_warmup_requests),
                )
            Balancer(box, TIMEOUT_S).check(web, TIMEOUT_S)
            for arm in ("off", "merged"):
                with timed(figures, "of which merging"):
                    lab.custody.unmerge() if arm == "off" else merge_until_level(lab.custody, KERNEL_DEFAULTS)
                for length in (warmup_s, seconds):
                    load.run(TOOLS["ab"], LoadSpec(f"http://{BALANCER.address}{path}", 8, seconds=length))
    return figures
