#!/bin/sh
# Start QEMU for a VM under a RAM limit. Memory stays charged to the cgroup in which it was first used, so this joins
# the limit's cgroup before it becomes QEMU.
# libvirt also starts it, with other arguments, to ask what it can do.
case $* in
    "-name guest="*)
        echo $$ >/run/lab/join
        read -r joined </run/lab/joined
        [ "$joined" = yes ] || { echo "it could not join the RAM limit's cgroup" >&2; exit 1; }
        ;;
esac
exec qemu-system-x86_64 "$@"
