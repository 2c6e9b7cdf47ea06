"""What `inspect` makes of command lines and mappings, and how it prints them."""

import pytest

from lab.errors import LabError
from lab.host import memory, qemu, sysfs
from lab.host.qemu import Launcher
from lab.inspect import estimate, obstacles, processes
from tests.support import ksmlab

LIBVIRT = "/usr/libexec/qemu-kvm -name guest=db,,1,debug-threads=on -chardev socket,id=charmonitor,fd=31,server=on"
PROXMOX = "/usr/bin/kvm -id 101 -name web,debug-threads=on -chardev socket,id=qmp,path=/run/qemu-server/101.qmp"


@pytest.mark.parametrize(
    ("command", "name", "launcher"),
    [
        (LIBVIRT, "db,1", Launcher.LIBVIRT),
        (PROXMOX, "web", Launcher.PROXMOX),
        ("kvm -id 101 -name x", "x", Launcher.PROXMOX),
        ("qemu-system-aarch64 --name a,,b=c,process=p", "a,b=c", Launcher.BARE),
        ("qemu -name process=p,guest=ends,,", "ends,", Launcher.BARE),
        ("qemu -name first -name guest=a=b -name debug-threads=on", "a=b", Launcher.BARE),
        ("qemu -name process=p", None, Launcher.BARE),
        ("qemu -m 64 -name", None, Launcher.BARE),
    ],
)
def test_a_guests_name_and_launcher_are_read_as_qemu_reads_them(command, name, launcher):
    words = command.split()
    guest = qemu.parse(words)
    assert qemu.is_program(words[0])
    assert (guest.name, guest.launcher) == (name, launcher)


@pytest.mark.parametrize("path", ["qemu-img", "/usr/bin/qemu-nbd", "qemu-x86_64", "/home/kvm/java", "kvm_stat", ""])
def test_programs_that_are_only_named_alike_are_not_qemu(path):
    assert not qemu.is_program(path)


def mapping(flags, path="", mib=64, **kib):
    fields = {"Rss": mib * 1024, "Pss": mib * 1024, "Anonymous": mib * 1024} | kib
    lines = "".join(f"{name}: {value} kB\n" for name, value in fields.items())
    return memory.mappings(f"0-{mib << 20:x} rw-p 0 00:00 0     {path}\n{lines}VmFlags: rd wr {flags}\n")[0]


@pytest.mark.parametrize(
    ("ram", "reason", "fixes"),
    [
        (mapping("dc"), "mem-merge=off", ("<nosharepages/>", "qm set 101 --delete allow-ksm", "mem-merge=off")),
        (mapping("sh ms dc", "/memfd:pc.ram (deleted)"), "memfd", ("<access", "virtiofs", "share=on")),
        (mapping("sh ms dc", "/dev/shm/a b"), "shared", ("virsh edit db,1", "qm config 101", "share=on")),
        (
            mapping("sh ms ht dc", "/dev/hugepages/x", Rss=0, Private_Hugetlb=65536),
            "hugetlbfs",
            ("<hugepages>", "--delete hugepages", "-mem-path"),
        ),
        (mapping("dc mg"), "pinned", ("<hostdev>", "hostpci", "vfio-pci")),
    ],
)
def test_memory_that_ksm_cannot_take_is_named_with_each_launchers_own_fix(ram, reason, fixes):
    for command, fix in zip((LIBVIRT, PROXMOX, "qemu"), fixes, strict=True):
        [obstacle] = obstacles.obstacles([ram, ram], qemu.parse(command.split()), pinned=reason == "pinned")
        assert (obstacle["reason"], obstacle["resident_mib"]) == (reason, 128)
        assert fix in obstacle["fix"]


@pytest.mark.parametrize(
    ("smbios", "words"),
    [
        ("manufacturer=KubeVirt", "its VirtualMachine"),
        ("product=OpenShift Virtualization", "its VirtualMachine"),
        ("product=OpenStack Nova", "hw:cpu_realtime"),
    ],
)
def test_a_platform_that_rewrites_the_domain_gets_a_fix_of_its_own(smbios, words):
    guest = qemu.parse([*LIBVIRT.split(), "-smbios", f"type=1,{smbios}"])
    fix = obstacles.obstacles([mapping("dc")], guest, pinned=False)[0]["fix"]
    assert words in fix
    assert guest.platform in fix
    assert "virsh edit db" not in fix


def test_nixos_qemu_is_one_and_an_ivshmem_file_is_told_from_ram():
    assert qemu.is_program("/nix/store/x/bin/.qemu-system-x86_64-wrapped")
    words = ["qemu", "-object", '{"id":"a","mem-path":"/frames"}', "-object", "memory-backend-file,id=b,mem-path=/ram"]
    for device in ("ivshmem-plain,memdev=a", '{"driver":"ivshmem-plain","memdev":"a"}'):
        assert qemu.parse([*words, "-device", device]).shmem_files == ("/frames",)


@pytest.mark.parametrize("flags", ["dc", "dc mg"])
def test_an_encrypted_guest_is_not_told_to_turn_merging_on(flags):
    guest = qemu.parse(["qemu", "-machine", "q35,confidential-guest-support=sev0"])
    [obstacle] = obstacles.obstacles([mapping(flags)], guest, pinned=False)
    assert (obstacle["reason"], obstacle["fix"]) == ("encrypted", "none")


def test_a_name_cannot_add_to_the_command_in_a_fix():
    guest = qemu.CommandLine("a; reboot {0}", Launcher.LIBVIRT)
    assert "virsh edit 'a; reboot {0}'" in obstacles.obstacles([mapping("dc")], guest, False)[0]["fix"]


def test_vfios_pins_are_told_from_mlock_and_from_a_few_pinned_buffers():
    plain, locked = [mapping("dc mg")], [mapping("dc mg lo")]
    assert obstacles.is_pinned(plain, {"VmLck": 65536})
    assert obstacles.is_pinned(plain, {"VmPin": 65536})
    assert obstacles.is_pinned(locked, {"VmLck": 2 * 65536})
    assert not obstacles.is_pinned(locked, {"VmLck": 65536})
    assert not obstacles.is_pinned(plain, {"VmPin": 1024})


def test_a_passed_through_devices_registers_are_not_guest_ram():
    assert mapping("dc").guest_ram
    assert not mapping("sh ms io pf dc").guest_ram


def test_without_frame_numbers_forked_pages_count_only_as_far_as_ksm_holds_any(monkeypatch):
    monkeypatch.setattr(processes.frames, "numbers_visible", lambda: False)
    assert processes._merged_kib(1, [mapping("mg", Pss=32768, KSM=0)], True) == 0
    assert processes._merged_kib(1, [mapping("mg", Pss=32768, KSM=8)], True) == 8
    assert processes._merged_kib(1, [mapping("mg", Pss=32768)], False) == 0
    assert processes._merged_kib(1, [mapping("mg dc", Pss=32768)], True) == 32768


def test_a_process_name_that_looks_like_a_number_is_no_figure():
    assert sysfs.table("Name: ²\nName: --5\nVmPin: 4 kB\nprofit -3") == {"VmPin": 4, "profit": -3}


def test_the_estimate_is_refused_without_root(monkeypatch):
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    with pytest.raises(LabError, match="needs root"):
        estimate.require_access()


def test_two_formats_at_once_are_refused():
    refusal = ksmlab("inspect", "--json", "--prometheus", status=2)
    assert "fix: " in refusal.stderr
    assert not refusal.stdout
