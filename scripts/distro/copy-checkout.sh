#!/bin/sh
# Copy this checkout as it stands, with its history and without what git ignores. Usage: copy-checkout.sh FOLDER
set -eu
copy=$1
cd "$(dirname "$0")/../.."

mkdir -p "$copy"
# A kept root keeps its own virtual environment.
find "$copy" -mindepth 1 -maxdepth 1 ! -name .venv -exec rm -rf --one-file-system {} +
if [ -e .git ]; then
    git clone --quiet --bare --no-hardlinks . "$copy/.git"
    git -C "$copy" config core.bare false
    git -C "$copy" read-tree HEAD
    git ls-files -z --cached --others --exclude-standard --exclude=/.venv |
        tar --create --null --files-from=- --ignore-failed-read
else
    tar --create --exclude=./.venv .
fi | tar --extract --no-same-owner --directory="$copy"
