"""What tells each family of distributions apart: its os-release, and any program that only it has."""

from tests.host.pretend import pretend_host

DEBIAN = 'PRETTY_NAME="Debian GNU/Linux 13 (trixie)"\nID=debian'
OS_RELEASES = {
    "debian": DEBIAN,
    "proxmox": DEBIAN,
    "ubuntu": 'PRETTY_NAME="Ubuntu 24.04 LTS"\nID=ubuntu\nID_LIKE=debian',
    "mint": 'PRETTY_NAME="Linux Mint 22"\nID=linuxmint\nID_LIKE="ubuntu debian"',
    "fedora": 'PRETTY_NAME="Fedora Linux 44"\nID=fedora',
    "alma": 'PRETTY_NAME="AlmaLinux 9.5"\nID="almalinux"\nID_LIKE="rhel centos fedora"',
    "rhel": 'PRETTY_NAME="Red Hat Enterprise Linux 10.0"\nID="rhel"\nID_LIKE="centos fedora"',
    "oracle": 'PRETTY_NAME="Oracle Linux Server 9.5"\nID="ol"\nID_LIKE="fedora"',
    "arch": 'PRETTY_NAME="Arch Linux"\nID=arch',
}
ENTERPRISE = ["alma", "rhel", "oracle"]


def host_of(system, root, *, without=(), having=()):
    files = {"etc/os-release": OS_RELEASES[system]}
    own_programs = ["pveversion"] if system == "proxmox" else ["sudo"]
    files |= {f"usr/bin/{name}": "#!/bin/sh" for name in (*own_programs, *having)}
    files |= {f"usr/bin/{name}": None for name in without}
    return pretend_host(root, files)
