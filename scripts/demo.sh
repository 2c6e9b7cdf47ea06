#!/bin/sh
# Install what is missing, and run a short real sweep. It needs only what a stock install has.
set -eu
cd "$(dirname "$0")/.."
. scripts/fail.sh

[ $# = 0 ] || fail "scripts/demo.sh takes no arguments" "run it without; after that, ./bench.py sweep demo takes flags" 2
scripts/setup.sh
exec ./bench.py sweep demo
