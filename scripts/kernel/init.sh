#!/bin/bash
# PID 1 of the private kernel. Its root is the host's, read-only.
set -eu
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
mount -t tmpfs -o mode=755 run /run
mkdir -p /dev/pts /dev/shm /run/host /run/kernel /run/lock
mount -t devpts devpts /dev/pts
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
ip link set lo up
mkswap --quiet /dev/ubdb
swapon /dev/ubdb

for scratch in /tmp /var/tmp; do
    mkdir -p -m 1777 "/run/changes$scratch" "/run/work$scratch"
    mount -t overlay -o "lowerdir=$scratch,upperdir=/run/changes$scratch,workdir=/run/work$scratch" scratch "$scratch"
done
shared=/run/kernel
mount -t hostfs hostfs /run/host
mount --bind /run/host$shared $shared
folder=$(<$shared/folder)
for writable in "$folder" "$(<$shared/cache)"; do
    mount --bind "/run/host$writable" "$writable"
done
umount /run/host
cd "$folder"

mapfile -d '' command <$shared/command
mapfile -d '' environment <$shared/environment
# Matplotlib would complain that its home is read-only, and list the fonts anew each time.
environment+=("MPLCONFIGDIR=$(<$shared/cache)/private-kernel/matplotlib")
# The inner shell looks the command up, so that one with = in its name is not taken for a variable.
start=(env --default-signal --ignore-environment "${environment[@]}" sh -c 'exec "$@"' private-kernel "${command[@]}")
read -r rows columns <$shared/terminal
if [ -n "$rows" ]; then
    exec </dev/tty1 >/dev/tty1 2>&1
    stty rows "$rows" columns "$columns"
    setsid --ctty "${start[@]}" <&0 &
else
    exec </dev/null >>$shared/stdout 2>>$shared/stderr
    setsid "${start[@]}" &
fi
job=$!
(
    until [ -e $shared/interrupt ]; do read -rt 0.5 <> <(:) || true; done
    kill -TERM -- -$job
) &
status=0
wait $job 2>/dev/null || status=$?

# The scratch folders go with this kernel, and a run must not.
find /run/changes -name run.json -printf '%h\0' | while read -rd '' run; do
    mkdir -p results
    kept=$(mktemp -d "results/${run##*/}-XXXX")
    cp -a "$run/." "$kept"
    echo "${run#/run/changes} was only inside the private kernel. It is now $kept" >&2
done
# Changing a terminal's settings waits until its output has been sent.
[ -z "$rows" ] || stty -F /dev/tty1 drain sane || true
sync
echo $status >$shared/status
echo o >/proc/sysrq-trigger
sleep 60
