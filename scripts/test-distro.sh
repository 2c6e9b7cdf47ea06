#!/bin/sh
# Run the README's demo, then its tests, in a bare Debian root that has neither make nor git. Usage: test-distro.sh SUITE
#   KSMLAB_DISTRO_ROOT     a folder in which to keep the root, and to find it next time
#   KSMLAB_DISTRO_COMMAND  a shell command to run there instead
set -eu
scripts=$(cd "$(dirname "$0")" && pwd)
. "$scripts/fail.sh"

suite=${1:-}
usage="sudo scripts/test-distro.sh trixie, or sid; with make, SUITE=trixie"
case $suite in
    trixie | sid) ;;
    "") fail "no SUITE was given" "$usage" 2 ;;
    *) fail "SUITE is '$suite', which is neither trixie nor sid" "$usage" 2 ;;
esac
[ "$(id -u)" = 0 ] || fail "this needs root" "run the same command with sudo"
command -v mmdebstrap >/dev/null || fail "mmdebstrap is not installed" "on a Debian or Ubuntu host: sudo scripts/setup.sh"
umask 022

scratch=""
if [ -n "${KSMLAB_DISTRO_ROOT:-}" ]; then
    root=$(realpath -m "$KSMLAB_DISTRO_ROOT")
    [ -z "$(ls -A "$root" 2>/dev/null)" ] || [ "$(cat "$root/.ksmlab-suite" 2>/dev/null)" = "$suite" ] ||
        fail "$root is neither empty nor a finished root of $suite" "remove it, or name another KSMLAB_DISTRO_ROOT" 2
else
    scratch=$(mktemp -d /var/tmp/ksmlab-distro.XXXXXX)
    root=$scratch/root
fi
mkdir -p "$root"
exec 7<"$root" 8<&0
flock --nonblock 7 || fail "another run is using $root" "wait for it to end"

# The sweeper starts its work when this shell's end of the pipe closes, which even SIGKILL brings about.
pipe=$(mktemp -u)
mkfifo -m 600 "$pipe"
setsid "$scripts/distro/sweep-up.sh" "$root" "$scratch" <"$pipe" &
sweeper=$!
exec 9>"$pipe"
rm "$pipe"

job=""
trap '[ -z "$job" ] || kill -KILL "$job" 2>/dev/null || true; exec 9>&-; wait "$sweeper"' EXIT
trap 'exit 130' HUP INT TERM

# Waits for a background job: a shell takes no signal while it waits for a command in the foreground.
await() {
    job=$1 status=0
    wait "$job" || status=$?
    job=""
    return $status
}

# The steps that fill the root keep the pipe open, so that the root is removed only after they have ended.
if [ ! -e "$root/.ksmlab-suite" ]; then
    echo "Building a bare root of $suite in $root"
    setpriv --pdeathsig KILL unshare --mount --pid --fork --kill-child --mount-proc \
        "$scripts/distro/make-root.sh" "$suite" "$root" &
    await $! || fail "the root of $suite could not be built" "see mmdebstrap's message above"
    echo "$suite" >"$root/.ksmlab-suite"
fi
"$scripts/distro/copy-checkout.sh" "$root/root/ksmlab"

command=${KSMLAB_DISTRO_COMMAND:-sudo scripts/demo.sh && sudo scripts/test.sh}
# A background job inherits SIGINT as ignored, which the lab and its tests must not.
env --default-signal=INT,QUIT setpriv --pdeathsig KILL unshare --mount \
    "$scripts/distro/enter.sh" "$root" "$command" <&8 7<&- 8<&- 9>&- &
await $!
