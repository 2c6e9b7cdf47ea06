#!/bin/sh
# Run a command in the root's checkout. Usage: unshare --mount enter.sh ROOT COMMAND
# The PID namespace stays the host's, because the lab must see ksmd and every process that KSM could touch.
set -eu
root=$1 command=$2

# Read before the root changes, and written after, when no link in the root can lead onto the host.
resolver=$(cat /etc/resolv.conf)
hosts=$(cat /etc/hosts)
pip=$(python3 -c '
import configparser, os, sys
merged = configparser.RawConfigParser()
merged.read(["/etc/pip.conf", *map(os.path.expanduser, ["~/.pip/pip.conf", "~/.config/pip/pip.conf"])])
merged.write(sys.stdout)')

mount --bind "$root" "$root"
cd "$root"
mount --rbind /proc proc
mount --rbind /sys sys

# Copies of the host's device nodes, so that no package's script can change the originals.
mount -t tmpfs -o mode=755 ksmlab dev
mkdir dev/pts dev/shm
for node in null zero full random urandom tty fd stdin stdout stderr kvm net/tun; do
    [ ! -e /dev/$node ] || cp -a --parents /dev/$node .
done
mknod -m 666 dev/ptmx c 5 2
mount --bind /dev/pts dev/pts
mount -t tmpfs ksmlab dev/shm

for wheels in ${PIP_FIND_LINKS:-}; do
    case $wheels in /*) [ ! -d "$wheels" ] || mount --bind -o ro,X-mount.mkdir "$wheels" ".$wheels" ;; esac
done

# One lock and one journal for the machine, whichever root the lab runs in.
mount -t tmpfs -o mode=755 ksmlab run
mkdir -p /run/ksmlab run/ksmlab run/lock
mount --bind /run/ksmlab run/ksmlab

# Unlike chroot, this gives the lab's own namespaces a root that is a mount's root.
pivot_root . mnt
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
umount --lazy /mnt
rm -f /etc/resolv.conf
printf '%s\n' "$resolver" >/etc/resolv.conf
printf '%s\n' "$hosts" >/etc/hosts
printf '%s\n' "$pip" >/etc/pip.conf
# The host's proxies and pip settings, which are kept below, must get past sudo too. So must the limit on core files:
# sudo would lower it, and libvirt cannot raise it again on a build machine whose root lacks CAP_SYS_RESOURCE.
mkdir -p /etc/sudoers.d
echo 'Defaults !env_reset, rlimit_core=user' >/etc/sudoers.d/ksmlab

for name in $(awk 'BEGIN { for (name in ENVIRON) if (name ~ /^[A-Za-z_][A-Za-z0-9_]*$/) print name }'); do
    case $name in PATH | TERM | CI | PIP_* | *_proxy | *_PROXY) ;; *) unset "$name" ;; esac
done
cd /root/ksmlab
HOME=/root LANG=C.UTF-8 exec sh -c "$command"
