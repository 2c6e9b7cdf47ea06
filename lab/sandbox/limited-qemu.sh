#!/bin/sh
# The emulator of a guest under a RAM limit. Charges do not follow a process, so it joins the group before it is QEMU.
# libvirt also starts it, with other arguments, to ask what it can do.
case $* in
    "-name guest="*)
        echo $$ >/run/lab/join
        read -r joined </run/lab/joined
        [ "$joined" = yes ] || { echo "it could not join the RAM limit's cgroup" >&2; exit 1; }
        ;;
esac
exec qemu-system-x86_64 "$@"
