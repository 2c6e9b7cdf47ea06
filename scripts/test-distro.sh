#!/bin/sh
# Run `make demo`, then `make test`, as a new user would in a bare root of a Debian release. Usage: test-distro.sh SUITE
#   KSMLAB_DISTRO_ROOT     a folder in which to keep the root, and to find it next time
#   KSMLAB_DISTRO_COMMAND  a shell command to run there instead
set -eu
scripts=$(cd "$(dirname "$0")" && pwd)
. "$scripts/fail.sh"

suite=${1:-}
usage="sudo make test-distro SUITE=trixie, or SUITE=sid"
case $suite in
    trixie | sid) ;;
    "") fail "no SUITE was given" "$usage" 2 ;;
    *) fail "SUITE is '$suite', which is neither trixie nor sid" "$usage" 2 ;;
esac
[ "$(id -u)" = 0 ] || fail "this needs root" "run the same command with sudo"
command -v mmdebstrap >/dev/null || fail "mmdebstrap is not installed" "sudo make setup-test"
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

building=""
trap '[ -z "$building" ] || kill -KILL "$building" 2>/dev/null || true; exec 9>&-; wait "$sweeper"' EXIT
trap 'exit 130' HUP INT TERM

# Both steps run in the background, because a shell takes no signal while it waits for a command in the foreground.
if [ ! -e "$root/.ksmlab-suite" ]; then
    echo "Building a bare root of $suite in $root"
    setpriv --pdeathsig KILL unshare --mount --pid --fork --kill-child --mount-proc \
        "$scripts/distro/make-root.sh" "$suite" "$root" 7<&- 8<&- 9>&- &
    building=$! status=0
    wait "$building" || status=$?
    building=""
    [ $status = 0 ] || fail "the root of $suite could not be built" "see mmdebstrap's message above"
    echo "$suite" >"$root/.ksmlab-suite"
fi
"$scripts/distro/copy-checkout.sh" "$root/root/ksmlab" 9>&-

# A background job inherits SIGINT as ignored, which the lab and its tests must not.
env --default-signal=INT,QUIT unshare --mount \
    "$scripts/distro/enter.sh" "$root" "${KSMLAB_DISTRO_COMMAND:-make demo && make test}" <&8 7<&- 8<&- 9>&- &
wait $!
