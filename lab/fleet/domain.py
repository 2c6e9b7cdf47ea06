"""A VM's libvirt XML. virt-install is slow, so it describes one VM, and every VM's XML is an edited copy of that."""

import copy
import xml.etree.ElementTree as ET

from lab import process
from lab.errors import LabError
from lab.fleet.clones import BASE, OVERLAYS
from lab.fleet.spec import BALANCER, GuestSpec, OwnDisk, Slot
from lab.host.topology import Placement
from lab.plan.costs import BALANCER_MIB
from lab.plan.values import Accel, Firmware, spell_counts
from lab.sandbox.namespaces import BRIDGE, IMAGE, LAB, LIMITED_QEMU, Sandbox, SandboxFailed

BALANCER_CONFIG = f"{LAB}/haproxy.cfg"
# virt-install keeps a log under its home.
OWN_HOME = {"HOME": f"{LAB}/home", "XDG_CACHE_HOME": f"{LAB}/home"}
# Nothing here weakens a guest's security defaults: KASLR and the mitigations stay as shipped.
# SELinux is the exception, since the image has neither a policy nor labels. The clock checks misfire on a crowded core.
BASE_ARGS = "console=ttyS0 quiet panic=-1 reboot=t selinux=0 no_timer_check tsc=reliable"
# These skip probes, self-tests and tracing that only cost boot time. Two more shortcuts would bend the result: an
# uncompressed kernel loses KASLR, and so shares more; acpi=off loses the APIC and MSI, and so changes the cost of every
# interrupt.
QUICK_ARGS = (
    "cryptomgr.notests pci=lastbus=0 8250.nr_uarts=1 i8042.nokbd i8042.noaux "
    "initcall_blacklist=trace_eval_init,init_blk_tracer,tracer_init_tracefs,init_kprobe_trace,slab_sysfs_init"
)
KERNEL_ARGS = f"{BASE_ARGS} {QUICK_ARGS}"
# Without a limit the emulator would keep all the code that it has translated, most of which ran only in the boot.
EMULATOR_CACHE_MIB = 32
_QEMU = "{http://libvirt.org/schemas/domain/qemu/1.0}"


def virt_install_options(accel: Accel) -> dict[str, str]:
    """The options for a VM that boots the lab's own image."""
    return {
        # Inside the sandbox's mounts, this is the lab's own libvirtd.
        "connect": "qemu:///system",
        "name": "guest",
        "virt-type": "kvm" if accel is Accel.KVM else "qemu",
        "arch": "x86_64",
        "machine": "pc",
        "osinfo": "detect=off,require=off",
        "memory": "256",
        "vcpus": "1",
        # Without rdrand, an emulated guest spends seconds gathering entropy before httpd starts.
        "cpu": "host-passthrough" if accel is Accel.KVM else "qemu64,-svm,+rdrand",
        "boot": f"kernel={IMAGE}/kernel,initrd={IMAGE}/initrd,kernel_args=quiet",
        # Not `path=`: virt-install looks that up through libvirt's storage driver, which a host may lack.
        "disk": f"type=file,source.file={IMAGE}/root.img,driver.type=raw,bus=virtio,readonly=on",
        # QEMU itself carries the network, because vhost's threads would escape the pinning and the CPU accounting.
        "network": f"bridge={BRIDGE},model=virtio,driver.name=qemu,rom.bar=off",
        "serial": f"pty,log.file={LAB}/console/guest.log",
        "controller": "usb,model=none",
        "graphics": "none",
        "video": "none",
        "memballoon": "none",
        "events": "on_reboot=destroy",
    }


def disk_options(spec: GuestSpec) -> dict[str, str]:
    """The options for a VM that boots a user's disk."""
    options = virt_install_options(spec.accel)
    del options["events"]
    return options | {
        # A guest calls its network card ens3 or the like only on the older machine, pc.
        "machine": "pc" if _pci_slot(spec) else "q35",
        # Some distributions need x86-64-v3. Five-level paging only slows the emulator.
        "cpu": "host-passthrough" if spec.accel is Accel.KVM else "mode=maximum,disable=la57,disable=svm",
        "boot": "hd,bios.useserial=yes",
        # GRUB in some cloud images resets a machine that has no display.
        "video": "vga",
        "rng": "/dev/urandom",
    }


def _pci_slot(spec: GuestSpec) -> int | None:
    """The PCI slot in which the network card gets the name that the guest expects."""
    name = spec.workload.interface
    return int(name.removeprefix("ens")) if name.startswith("ens") else None


def describe(box: Sandbox, options: dict[str, str]) -> ET.Element:
    """The XML that virt-install writes for these options. It starts nothing."""
    flags = [f"--{name}={value}" for name, value in options.items()]
    argv = ["virt-install", "--import", "--print-xml", "--dry-run", *flags]
    try:
        return ET.fromstring(process.run([*box.enter(mounts=True), *argv], timeout_s=300, env=OWN_HOME))
    except LabError as error:
        raise SandboxFailed(f"virt-install could not describe a VM: {error}", "run `ksmlab doctor`") from None


def _at(domain: ET.Element, path: str) -> ET.Element:
    element = domain.find(path)
    assert element is not None, f"virt-install's XML has no {path}"
    return element


def _add_read_only_disk(domain: ET.Element, file: str) -> ET.Element:
    """Add a second disk, which is the template's own with another file."""
    disk = copy.deepcopy(_at(domain, "devices/disk"))
    _at(disk, "source").set("file", file)
    _at(disk, "target").set("dev", "vdb")
    _at(domain, "devices").append(disk)
    return disk


def _pass_to_qemu(domain: ET.Element, *words: str) -> None:
    """Add options of QEMU for which libvirt has no element."""
    arguments = ET.SubElement(domain, f"{_QEMU}commandline")
    for word in words:
        ET.SubElement(arguments, f"{_QEMU}arg", value=word)


def _put_on_bus_6(domain: ET.Element, card: ET.Element, pci_slot: str) -> None:
    """Put the network card where Proxmox's q35 has it, so that the guest calls it enp6s18 or the like.

    The firmware numbers buses in order, so a bridge that follows five ports makes the sixth.
    """
    devices = _at(domain, "devices")
    devices[:] = [device for device in devices if not (device.tag == "controller" and device.get("type") == "pci")]
    for index in range(1, 6):
        ET.SubElement(devices, "controller", type="pci", index=str(index), model="pcie-root-port")
    bridge = ET.SubElement(devices, "controller", type="pci", index="6", model="dmi-to-pci-bridge")
    ET.SubElement(bridge, "address", type="pci", bus="0", slot="30")
    # A slot that can be hot-plugged has a number of its own, and the guest would name the card after that.
    _pass_to_qemu(domain, "-global", "ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off")
    ET.SubElement(card, "address", type="pci", bus="6", slot=pci_slot)


def _boot_the_disk(domain: ET.Element, slot: Slot, spec: GuestSpec, disk: OwnDisk) -> None:
    """Have the VM boot its own overlay on a user's disk, with cloud-init's seed as a second disk."""
    files = f"{OVERLAYS}/{slot.name}"
    system = _at(domain, "os")
    card = _at(domain, "devices/interface")
    overlay = _at(domain, "devices/disk")
    seed = _add_read_only_disk(domain, f"{files}.seed")
    overlay.remove(_at(overlay, "readonly"))
    _at(overlay, "driver").set("type", "qcow2")
    _at(overlay, "source").set("file", f"{files}.qcow2")
    # The whole chain is spelt out, so that neither libvirt nor QEMU looks in the disk for more.
    base = ET.SubElement(overlay, "backingStore", type="file")
    base.extend([ET.Element("format", type=disk.format), ET.Element("source", file=BASE), ET.Element("backingStore")])
    # Copies of a production system must not find each other, and form a cluster.
    ET.SubElement(card, "port", isolated="yes")
    if pci_slot := _pci_slot(spec):
        ET.SubElement(card, "address", type="pci", bus="0", slot=str(pci_slot))
    elif spec.workload.interface.startswith("enp6s"):
        _put_on_bus_6(domain, card, spec.workload.interface.removeprefix("enp6s"))
    if disk.firmware is Firmware.UEFI:
        system[:] = [element for element in system if element.tag not in ("bios", "boot")]
        # The firmware sees only the disks that it may boot, and its shell must find startup.nsh on the seed.
        for order, device in enumerate((overlay, seed), 1):
            ET.SubElement(device, "boot", order=str(order))
        system.set("firmware", "efi")
        ET.SubElement(ET.SubElement(system, "firmware"), "feature", name="secure-boot", enabled="no")
        ET.SubElement(system, "nvram").text = f"{files}.nvram"


def _kernel_args(slot: Slot, spec: GuestSpec) -> str:
    """The command line of the lab's own image. Its init reads the words that begin with ksmlab_."""
    data_mib = {"unique": spec.workload.unique_mib, "common": spec.workload.common_mib}
    data_args = [f"ksmlab_{kind}_mib={mib}" for kind, mib in data_mib.items() if mib and slot != BALANCER]
    return " ".join([KERNEL_ARGS, slot.kernel_args, *data_args, spec.kernel_args]).strip()


def xml_for(template: ET.Element, slot: Slot, spec: GuestSpec, placement: Placement, *, mergeable: bool) -> str:
    """The XML of the VM in a slot. KSM can reach its RAM only if it is `mergeable`."""
    is_balancer = slot == BALANCER
    if is_balancer:
        # The balancer always boots the lab's own image, outside any RAM limit and without the web VMs' extras.
        spec = GuestSpec(
            spec.image,
            spec.accel,
            spec.workload,
            BALANCER_MIB,
            kernel_args=spec.kernel_args,
            vcpus=placement.balancer_vcpus,
        )
    domain = copy.deepcopy(template)
    domain.remove(_at(domain, "uuid"))
    _at(domain, "name").text = slot.name
    for tag in ("memory", "currentMemory"):
        _at(domain, tag).text = str(spec.memory_mib * 1024)
    _at(domain, "vcpu").set("cpuset", spell_counts(placement.balancer if is_balancer else placement.guests))
    _at(domain, "vcpu").text = str(spec.vcpus)
    if spec.disk:
        _boot_the_disk(domain, slot, spec, spec.disk)
    else:
        _at(domain, "os/cmdline").text = _kernel_args(slot, spec)
    _at(domain, "devices/interface/mac").set("address", slot.mac)
    _at(domain, "devices/serial/log").set("file", slot.console)
    if placement.node is not None:
        ET.SubElement(ET.SubElement(domain, "numatune"), "memory", mode="strict", nodeset=str(placement.node))
    if spec.accel is Accel.TCG and not spec.disk:
        tcg = ET.SubElement(_at(domain, "features"), "tcg")
        ET.SubElement(tcg, "tb-cache", unit="MiB").text = str(EMULATOR_CACHE_MIB)
    if not mergeable:
        ET.SubElement(ET.SubElement(domain, "memoryBacking"), "nosharepages")
    if spec.group:
        _at(domain, "devices/emulator").text = LIMITED_QEMU
    if spec.plugin:
        _pass_to_qemu(domain, "-plugin", f"{spec.plugin},log={slot.plugin_log}")
    if spec.free_page_reporting:
        _at(domain, "devices/memballoon").attrib.update(model="virtio", freePageReporting="on")
    if is_balancer:
        _add_read_only_disk(domain, BALANCER_CONFIG)
    return ET.tostring(domain, encoding="unicode")
