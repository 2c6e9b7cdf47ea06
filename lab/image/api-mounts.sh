#!/bin/sh
# Give a root the /proc and /dev that package scripts expect, then run a command. Usage: api-mounts.sh ROOT COMMAND...
# The caller supplies a mount namespace, with which these mounts end.
set -eu
root=$1
shift
mkdir -p "$root/proc" "$root/dev"

# Read-only, or a script's sysctl would reach the host's kernel.
mount -t proc -o ro proc "$root/proc"

# Nodes of its own, because scripts apply udev's and tmpfiles' modes and owners to whatever /dev holds.
mount -t tmpfs -o mode=755,size=16m ksmlab "$root/dev"
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty "$root/dev"
mkdir -m 1777 "$root/dev/shm"
ln -s /proc/self/fd "$root/dev/fd"
ln -s fd/0 "$root/dev/stdin"
ln -s fd/1 "$root/dev/stdout"
ln -s fd/2 "$root/dev/stderr"
exec "$@"
