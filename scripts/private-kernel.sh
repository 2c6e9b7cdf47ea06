#!/bin/sh
# Run a command as root in a kernel of its own (User-Mode Linux), with its own KSM, cgroups, swap, zswap and zram.
# Usage: private-kernel.sh COMMAND...
#   KSMLAB_KERNEL_MIB  its RAM. Default: 4096, or half of what is available if that is less
#   KSMLAB_KERNEL_TAP  a tap device of the caller's network namespace, which becomes its card vec0. Default: no network
set -eu
scripts=$(cd "$(dirname "$0")" && pwd)
. "$scripts/fail.sh"

[ $# -gt 0 ] || fail "no command was given" "sudo scripts/private-kernel.sh ./bench.py sweep density" 2
[ "$(id -u)" = 0 ] || fail "this needs root" "run the same command with sudo"
[ "$(pwd -P)" != / ] || fail "the current folder is /, and would make every file writable" "change to another folder" 2
available_mib=$(awk '$1 == "MemAvailable:" { print int($2 / 1024) }' /proc/meminfo)
mib=${KSMLAB_KERNEL_MIB:-$((available_mib < 8192 ? available_mib / 2 : 4096))}
case $mib in *[!0-9]* | 0* | ? | ?? | ????????*) fail "KSMLAB_KERNEL_MIB is '$mib'" "give a number of MiB, such as 4096" 2 ;; esac
[ $((mib + 512)) -le "$available_mib" ] ||
    fail "a kernel of $mib MiB does not fit in the $available_mib MiB that are available" "lower KSMLAB_KERNEL_MIB"

cache=$(realpath -m "${KSMLAB_CACHE:-/var/cache/ksmlab}")
kernel=$cache/private-kernel/linux-$(cksum <"$scripts/kernel/config" | cut -d' ' -f1)
# In a PID namespace, whatever ends this script ends all that it started.
contained="setpriv --pdeathsig KILL unshare --mount --pid --fork --kill-child --mount-proc"
mkdir -p "${kernel%/*}"
[ ! -t 0 ] || trap "stty $(stty -g)" EXIT

# A shell takes no signal while it waits in the foreground, and a background job would get /dev/null as its input.
exec 3<&0
await() {
    setsid $contained "$@" <&3 3<&- &
    job=$!
    while status=0 && { wait $job || status=$?; } && kill -0 $job 2>/dev/null; do :; done
    return $status
}
job=""
# Once the kernel runs, the command gets the signal, and can end in good order.
trap 'touch "/proc/$job/root/run/kernel/interrupt" 2>/dev/null || { kill -KILL $job; exit 130; }' HUP INT TERM
[ -x "$kernel" ] || await "$scripts/kernel/build.sh" "$kernel" >&2
await "$scripts/kernel/boot.sh" "$kernel" "$cache" "$mib" "$@"
