#!/bin/sh
# PID 1 of the sandbox, in new network, mount, PID, IPC and UTS namespaces.
# Usage: init.sh IMAGE_FOLDER ACCEL QEMU_UID QEMU_GID ADDRESS CONFIG_FOLDER [CGROUP]
set -eu
image=$1 accel=$2 uid=$3 gid=$4 address=$5 config=$6 group=${7:-}
umask 022

# libvirtd gives up on a hugetlbfs that is listed but covered, as systemd's /dev/hugepages will be.
umount --all --lazy --types hugetlbfs || true

# The two folders are opened first, because the mounts below may cover them.
exec 3<"$image" 4<"$config"
mount -t tmpfs -o mode=755,size=512m ksmlab /run
mkdir -p /run/lock /run/lab/image /run/lab/home /run/lab/load /run/lab/console /run/lab/dev /run/lab/cgroup
# QEMU's user may be unable to enter the image's own folder.
mount --no-canonicalize --bind -o ro /proc/self/fd/3 /run/lab/image

for folder in /etc/libvirt /var/lib/libvirt /var/log/libvirt /var/cache/libvirt; do
    # Where the host lacks the folder, cover its parent rather than make it on the host.
    [ -d "$folder" ] || folder=${folder%/*}
    [ "$folder" != /etc ] || { echo "/etc/libvirt is missing: is libvirt installed?"; exit 1; }
    mount -t tmpfs -o mode=755,size=256m ksmlab "$folder"
done
cat /proc/self/fd/4/libvirtd.conf >/etc/libvirt/libvirtd.conf
printf 'user = "+%s"\ngroup = "+%s"\n' "$uid" "$gid" | cat /proc/self/fd/4/qemu.conf - >/etc/libvirt/qemu.conf
install -D -m 755 /proc/self/fd/4/limited-qemu.sh /etc/libvirt/hooks/limited-qemu
exec 3<&- 4<&-

# Debian's libvirtd insists on knowing this account, which only its system service creates.
if ! getent passwd libvirt-qemu >/dev/null; then
    echo "libvirt-qemu:x:$uid:$gid::/:/bin/false" | cat /etc/passwd - >/run/lab/passwd
    echo "libvirt-qemu:x:$gid:" | cat /etc/group - >/run/lab/group
    mount --bind /run/lab/passwd /etc/passwd
    mount --bind /run/lab/group /etc/group
fi

# virsh would start this agent, which complains that the sandbox has no polkit.
[ ! -e /usr/bin/pkttyagent ] || mount --bind /etc/libvirt/libvirtd.conf /usr/bin/pkttyagent

# libvirtd gets only QEMU's driver, and storage for virt-install. The others would look at the host's devices and firewall.
mkdir /run/lab/drivers
for driver in /usr/lib*/libvirt/connection-driver/*.so /usr/lib/*/libvirt/connection-driver/*.so; do
    case $driver in *_qemu.so | *_storage.so) ln -sf "$driver" /run/lab/drivers/ ;; esac
done

# A /dev of the lab's own gives QEMU's user /dev/kvm without changing the host's, and hides it when emulating.
dev=/run/lab/dev
mount -t tmpfs -o mode=755,size=16m ksmlab $dev
mkdir $dev/net $dev/pts $dev/shm
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/fd /dev/stdin /dev/stdout /dev/stderr $dev
mknod -m 666 $dev/ptmx c 5 2
mknod -m 600 $dev/net/tun c 10 200
if [ "$accel" = kvm ]; then
    mknod -m 600 $dev/kvm c 10 232
    chown "$uid:$gid" $dev/kvm
fi
mount --bind /dev/pts $dev/pts
mount --rbind $dev /dev

# A fresh sysfs shows this namespace's interfaces, but hides the cgroups that libvirt looks for.
mount --rbind /sys/fs/cgroup /run/lab/cgroup
mount -t sysfs sysfs /sys
mount --rbind /run/lab/cgroup /sys/fs/cgroup

# These settings belong to the namespaces, not to the host.
echo localhost >/proc/sys/kernel/hostname
echo 1 >/proc/sys/net/ipv4/tcp_tw_reuse
echo 10000 65535 >/proc/sys/net/ipv4/ip_local_port_range
[ ! -e /proc/sys/net/ipv6 ] || echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
ip link set lo up
# A bridge without an address of its own takes that of a port, and loses it when the port goes.
ip link add lab0 address 52:54:00:77:00:01 type bridge
ip address add "$address" dev lab0
ip link set lab0 up

# QEMU's user may not move a process between cgroups, so limited-qemu asks for that.
if [ -n "$group" ]; then
    mkfifo -m 600 /run/lab/join /run/lab/joined
    chown "$uid" /run/lab/join /run/lab/joined
    while :; do
        read -r pid </run/lab/join || continue
        if echo "$pid" >"$group/cgroup.procs"; then joined=yes; else joined=no; fi
        echo $joined >/run/lab/joined
    done >/dev/null 2>&1 &
fi

HOME=/run/lab/home LIBVIRT_DRIVER_DIR=/run/lab/drivers libvirtd </dev/null >/run/lab/libvirtd.log 2>&1 &
echo ready

# Only the supervisor holds the other end of stdin. When it closes, however that comes about,
# this shell exits and the kernel ends everything in the namespace. Until then it collects orphans.
cat >/dev/null
exit 0
