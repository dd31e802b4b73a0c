#!/bin/sh
# Runs a command on the system's OpenCL driver, on PoCL 7 and on Intel's CPU runtime, and fails if
# any run does. The last two are installed from conda-forge into DIR/pocl7 and DIR/intel if missing.
# Usage: on-each-driver.sh DIR COMMAND...
set -eu

mkdir -p "$1"
dir=$(cd "$1" && pwd)
shift

install() {
    [ -d "$dir/$1/etc/OpenCL/vendors" ] && return
    if ! command -v micromamba >/dev/null; then
        echo "$2 is not in $dir/$1. Install micromamba, which fetches it, and try again." >&2
        exit 1
    fi
    echo "Installing $2 from conda-forge into $dir/$1" >&2
    micromamba create --yes --quiet --prefix "$dir/$1" --override-channels --channel conda-forge "$2"
}

install pocl7 'pocl-cpu=7'
install intel intel-opencl-rt

failed=
echo "== system" >&2
"$@" || failed=" system"
# Each of these has one device, which a selector meant for the system's would miss.
unset KFUSE_DEVICE
for driver in pocl7 intel; do
    echo "== $driver" >&2
    OCL_ICD_VENDORS="$dir/$driver/etc/OpenCL/vendors" "$@" || failed="$failed $driver"
done

if [ -n "$failed" ]; then
    echo "Failed on:$failed" >&2
    exit 1
fi
