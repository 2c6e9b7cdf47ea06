# Sourced by the other scripts. Usage: fail CAUSE FIX [EXIT_STATUS]
fail() {
    printf 'error: %s\n  fix: %s\n' "$1" "$2" >&2
    exit "${3:-1}"
}
