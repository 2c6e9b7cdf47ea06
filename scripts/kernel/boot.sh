#!/bin/sh
# The host's side of the private kernel, as PID 1 of its own namespaces. Usage: boot.sh KERNEL CACHE MIB COMMAND...
set -eu
here=$(dirname "$0")
. "$here/../fail.sh"
kernel=$1 cache=$2 mib=$3
shift 3

# The swap disk lies on a real disk, and has no name that could stay behind.
disk=$(mktemp "${kernel%/*}/swap.XXXXXX")
exec 4<>"$disk"
rm "$disk"
truncate --size "$((2 * mib))M" /proc/1/fd/4

# Both sides see this folder. It also holds the kernel's RAM, and goes with this namespace.
shared=/run/kernel
mount -t tmpfs -o "mode=755,size=$((mib + 1024))m" ksmlab /run
mkdir -m 700 $shared
cp "$here/init.sh" $shared/init
touch $shared/stdout $shared/stderr

terminal="" console=null
if [ -t 0 ] && [ -t 1 ]; then
    terminal=$(stty size) console=fd:0,fd:5
fi
printf '%s\0' "$@" >$shared/command
env --null >$shared/environment
pwd -P >$shared/folder
echo "$cache" >$shared/cache
echo "$terminal" >$shared/terminal

# It has one CPU. Each of its system calls passes between two processes here, which is far quicker on one core.
cpu=$(taskset --cpu-list --pid $$ | sed 's/.*[ ,-]//')
exec 3<&0 5>&1
TMPDIR=$shared setsid taskset --cpu-list "$cpu" "$kernel" "mem=${mib}M" rootfstype=hostfs ro init=$shared/init ubdb=/proc/1/fd/4 uml_dir=$shared \
    ${KSMLAB_KERNEL_TAP:+"vec0:transport=tap,ifname=$KSMLAB_KERNEL_TAP,gro=1"} \
    con=null con0=null,fd:1 con1=$console <&3 >$shared/console 2>&1 &
running=$!
tail --pid=$running --sleep-interval=0.1 --lines=+1 --follow $shared/stderr >&2 &
tail --pid=$running --sleep-interval=0.1 --lines=+1 --follow $shared/stdout &
wait
if [ ! -s $shared/status ]; then
    tail -n 20 $shared/console >&2
    fail "the private kernel ended before the command did" "see its last words above"
fi
exit "$(cat $shared/status)"
