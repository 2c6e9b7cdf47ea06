#!/bin/sh
# When stdin closes, end the processes that live in a root, and remove SCRATCH. Usage: sweep-up.sh ROOT [SCRATCH]
# The root's mounts are in a namespace that ends with the last of them.
set -u
root=$1 scratch=${2:-}
trap '' PIPE

residents() {
    for process in /proc/[0-9]*; do
        # shellcheck disable=SC3013
        [ ! "$process/root" -ef "$root" ] || echo "${process#/proc/}"
    done
}

# Usage: end_residents SIGNAL SECONDS
end_residents() {
    signalled=" " ticks=$(($2 * 5))
    while pids=$(residents) && [ -n "$pids" ] && [ $((ticks -= 1)) -ge 0 ]; do
        # Once only for TERM: what starts after it may be the lab putting the host back.
        # shellcheck disable=SC2086
        [ "$signalled" = TERM ] || kill -s "$1" $pids 2>/dev/null
        signalled=$1
        sleep 0.2
    done
}

cat >/dev/null
end_residents TERM 120
end_residents KILL 30
[ -z "$scratch" ] || rm -rf --one-file-system "$scratch"
