"""Disks as users bring them, made from Debian's packages without a mount."""

import shutil
import subprocess
from pathlib import Path

from lab import process
from lab.image import cache
from lab.image.installers import install
from lab.image.recipe import make_recipe
from lab.plan.model import Plan
from lab.plan.workload import Stack, read_workload

MIB = 1 << 20
RECIPE = make_recipe(Plan(guest="debian"), read_workload("static"))
TINY_INIT = """#!/busybox sh
/busybox mkdir -p /bin /proc /www /seed && /busybox --install -s /bin && export PATH=/bin
mount -t devtmpfs dev /dev; mount -t proc proc /proc
for module in /modules/*.ko; do insmod $module; done
echo "tiny: $mode"
ip link set eth0 up
(echo '#!/bin/sh'; echo '[ $1 != bound ] || ip address add $ip/$mask dev eth0') >/dhcp && chmod +x /dhcp
[ "$mode" = static ] || udhcpc -q -s /dhcp -x 0x3d:ff0102030405
dd if=/dev/urandom of=/dev/vda bs=4096 count=64 conv=fsync
(ip -o -4 address show eth0; grep -c ^processor /proc/cpuinfo; strings /dev/vdb) >/www/index.html
[ "$mode" != restless ] || while :; do dd if=/dev/zero of=/dev/vda bs=4096 count=64 conv=fsync 2>/dev/null; done &
exec httpd -f -p 8080 -h /www
"""
SYSTEM = "linux-image-cloud-amd64 initramfs-tools udev systemd-sysv dbus nginx grub-pc-bin grub-efi-amd64-bin".split()  # noqa: SIM905
NGINX = "server { listen 8080; root /var/www/html; ssi on; }\n"
ROOT_UUID = "6b736d6c-6162-4000-8000-000000000001"


def run(*argv, **options):
    return subprocess.run(list(map(str, argv)), check=True, capture_output=True, **options).stdout


def sparse(path, mib):
    with path.open("wb") as file:
        file.truncate(mib * MIB)
    return path


def write_at(disk, offset, data):
    with disk.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def partitioned(path, mib, table):
    run("sfdisk", "--no-reread", "--no-tell-kernel", sparse(path, mib), input=table.encode())
    return path


def tiny(path, mode="serving"):
    """Boots in seconds: syslinux, the kernel of the lab's image, and busybox with one client id for all copies."""
    image = cache.find(RECIPE).folder
    work = path.with_suffix(".work")
    work.mkdir()
    (work / "init").write_text(TINY_INIT)
    (work / "init").chmod(0o755)
    own_init = run("cpio", "--create", "--format=newc", input=b"init", cwd=work)
    (work / "initrd").write_bytes((image / "initrd").read_bytes() + own_init)
    arguments = f"initrd=initrd console=ttyS0 quiet cryptomgr.notests no_timer_check mode={mode}"
    (work / "syslinux.cfg").write_text(f"default kernel {arguments}\n")
    run("mformat", "-i", sparse(path, 64), "::")
    run("mcopy", "-i", path, image / "kernel", work / "initrd", work / "syslinux.cfg", "::")
    run("syslinux", "--install", path)
    return path


def _system(root, *packages):
    bare = RECIPE.distribution.model_copy(update={"packages": ()})
    stack = Stack(packages=(*SYSTEM, *packages), start="-")
    install(RECIPE.model_copy(update={"distribution": bare, "stack": stack}), root)
    (root / "etc/fstab").write_text(f"UUID={ROOT_UUID} / ext4 defaults 0 0\n")
    (root / "etc/nginx/sites-available/default").write_text(NGINX)
    (root / "etc/hostname").write_text("production\n")
    (root / "early.cfg").write_text(
        f"search --fs-uuid --set=root {ROOT_UUID}\n"
        f"linux /vmlinuz root=UUID={ROOT_UUID} console=ttyS0\ninitrd /initrd.img\nboot\n"
    )


def _in(root, *argv):
    process.run([*process.CONTAINED, "chroot", root, *argv], timeout_s=600)


def _grub(root, platform, *modules):
    common = ("ext2", "part_msdos", "part_gpt", "search", "linux", "boot")
    _in(root, "grub-mkimage", "-O", platform, "-p", "/", "-c", "/early.cfg", "-o", "/grub.img", *common, *modules)
    return root / "grub.img"


def _pack(root, disk, first_mib):
    size = f"{disk.stat().st_size // MIB - first_mib - 1}M"
    run("mke2fs", "-Fq", "-t", "ext4", "-U", ROOT_UUID, "-d", root, "-E", f"offset={first_mib * MIB}", disk, size)


def _for_uefi(root, disk, loader):
    raw = partitioned(disk.with_suffix(".tmp"), 2048, "label: gpt\n1MiB,32MiB,U\n33MiB,2014MiB,L\n")
    esp = f"{raw}@@1M"
    run("mformat", "-i", esp, "-T", 65536, "-h", 2, "-s", 32, "::")
    run("mmd", "-i", esp, "::EFI", f"::{Path(loader).parent}")
    run("mcopy", "-i", esp, _grub(root, "x86_64-efi"), f"::{loader}")
    _pack(root, raw, 33)
    run("qemu-img", "convert", "-O", "qcow2", raw, disk)
    raw.unlink()


def installed(folder):
    """No cloud-init, a fixed machine-id and DHCP; for BIOS, and for UEFI without the loader for removable media."""
    root = folder / "installed"
    bios = folder / "installed-bios.raw"
    uefi = folder / "installed-uefi.qcow2"
    if not uefi.exists():
        _system(root)
        (root / "etc/machine-id").write_text("0123456789abcdef0123456789abcdef\n")
        (root / "etc/systemd/network/card.network").write_text(
            "[Match]\nName=enp1s0 ens18 enp6s18\n[Network]\nDHCP=ipv4\n"
        )
        _in(root, "systemctl", "enable", "systemd-networkd")
        # Its length varies from reply to reply.
        (root / "var/www/html/index.html").write_text('<!--# echo var="connection" -->\n')
        partitioned(bios, 2048, "label: dos\n1MiB,2046MiB,L,*\n")
        write_at(bios, 0, (root / "usr/lib/grub/i386-pc/boot.img").read_bytes()[:440])
        write_at(bios, 512, _grub(root, "i386-pc", "biosdisk").read_bytes())
        _pack(root, bios, 1)
        # As virt-install leaves a disk.
        bios.chmod(0o600)
        _for_uefi(root, uefi, "EFI/debian/grubx64.efi")
        shutil.rmtree(root)
    return bios, uefi


def cloud(folder):
    """It has a server, but its page must come from the user data."""
    root = folder / "cloud"
    disk = folder / "cloud.qcow2"
    if not disk.exists():
        _system(root, "cloud-init", "netplan.io")
        (root / "etc/machine-id").write_text("")
        _for_uefi(root, disk, "EFI/BOOT/BOOTX64.EFI")
        shutil.rmtree(root)
    return disk
