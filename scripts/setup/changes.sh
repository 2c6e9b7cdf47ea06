# Sourced by packages.sh: take back the side effects of an installation that the lab has no use for, and list the rest.

# The lab starts its own libvirtd and the tests their own sshd, and of Prometheus they need only promtool.
# The others turn KSM on.
ksm_units='qemu-kvm|ksm|ksmtuned'
needless_units="^(libvirt.*|virt[a-z]+d(-.*)?|sshd?(-.*)?|prometheus|$ksm_units)\.(service|socket)\$"
ksm_folder=/sys/kernel/mm/ksm
unit_links=/etc/systemd/system
unit_files="/usr/lib/systemd/system /lib/systemd/system"

list_packages() {
    if [ "$manager" = apt ]; then
        dpkg-query -W -f '${db:Status-Status} ${Package} ${Version}\n' |
            awk '$1 != "not-installed" && $1 != "config-files" { print $2, $3 }'
    else
        rpm -qa --queryformat '%{NAME} %{EVR}\n'
    fi
}

# Usage: note_host FOLDER
note_host() {
    mkdir "$1"
    list_packages | sort >"$1/versions"
    cut -d' ' -f1 "$1/versions" >"$1/packages"
    cut -d: -f1 /etc/passwd >"$1/users"
    cut -d: -f1 /etc/group >"$1/groups"
    # shellcheck disable=SC2086
    ls $unit_files >"$1/units" 2>/dev/null || true
    # Read from the links, because the installation may be what brings systemctl.
    find "$unit_links" -type l \( -path '*.wants/*' -o -path '*.requires/*' \) 2>/dev/null |
        sed 's|.*/||' | sort -u >"$1/enabled"
    systemctl list-units --type=service,socket,timer,path --state=active --plain --no-legend 2>/dev/null |
        awk '{ print $1 }' >"$1/active"
    # `run` is last, the order in which to write them.
    for name in pages_to_scan sleep_millisecs run; do
        [ ! -e "$ksm_folder/$name" ] || echo "$name=$(cat "$ksm_folder/$name")"
    done >"$1/ksm"
    cat "$ksm_folder/pages_shared" >"$1/pages_shared" 2>/dev/null || true
}

# Usage: only_in FILE OTHER_FILE
only_in() {
    grep -vxFf "$2" "$1" || true
}

# Usage: tell HEADING WORDS
tell() {
    # shellcheck disable=SC2086
    echo "$1:" ${2:-none} | fold -s -w 110 | sed -e 's/ *$//' -e '1s/^/  /' -e '2,$s/^/      /'
}

# Usage: take_back BEFORE AFTER. Only units that the host did not have before are touched.
take_back() {
    only_in "$2/units" "$1/units" | grep -E "$needless_units" >"$2/needless" || true
    to_stop=$(grep -xFf "$2/needless" "$2/active" || true)
    to_disable=$(grep -xFf "$2/needless" "$2/enabled" || true)
    # shellcheck disable=SC2086
    [ -z "$to_stop" ] || systemctl --quiet stop $to_stop || true
    # shellcheck disable=SC2086
    [ -z "$to_disable" ] || systemctl --quiet disable $to_disable || true

    # Without such a unit, a change to KSM is somebody else's.
    grep -qE "^($ksm_units)\.service\$" "$2/needless" || return 0
    for setting in $(only_in "$1/ksm" "$2/ksm"); do
        # 0 would leave merged what KSM has merged in the meantime.
        if [ "$setting" = run=0 ] && [ "$(cat "$1/pages_shared")" = 0 ]; then
            echo 2 >"$ksm_folder/run" || true
        fi
        echo "${setting#*=}" >"$ksm_folder/${setting%=*}" || true
    done
}

# Usage: account_for_changes FOLDER, in which note_host has filled `before`
account_for_changes() {
    before=$1/before
    after=$1/after
    now=$1/now
    note_host "$after"
    take_back "$before" "$after"
    note_host "$now"

    echo "What changed on this host:"
    added=$(only_in "$now/packages" "$before/packages")
    tell "packages added, with dependencies ($(echo "$added" | wc -w))" "$added"
    tell "packages upgraded" "$(only_in "$now/versions" "$before/versions" | cut -d' ' -f1 | grep -xFf "$before/packages")"
    tell "packages removed" "$(only_in "$before/packages" "$now/packages")"
    tell "users added" "$(only_in "$now/users" "$before/users")"
    tell "groups added" "$(only_in "$now/groups" "$before/groups")"
    tell "units enabled" "$(only_in "$now/enabled" "$before/enabled")"
    tell "units started" "$(only_in "$now/active" "$before/active")"
    tell "KSM settings changed meanwhile, by any program" "$(only_in "$now/ksm" "$before/ksm")"

    disabled=$(only_in "$after/enabled" "$now/enabled")
    stopped=$(only_in "$after/active" "$now/active" | grep -xFf "$after/needless" || true)
    restored=$(only_in "$after/ksm" "$now/ksm")
    [ -n "$disabled$stopped$restored" ] || return 0
    echo "What the packages did and set-up took back, because the lab does not need it:"
    [ -z "$disabled" ] || tell "enabled (\`systemctl enable --now UNIT\` if you want one)" "$disabled"
    [ -z "$stopped" ] || tell "started" "$stopped"
    [ -z "$restored" ] || tell "set KSM's" "$restored"
}
