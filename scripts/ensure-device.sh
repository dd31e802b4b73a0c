#!/bin/sh
# Makes sure that there is an OpenCL device, installing PoCL on Debian and its relatives if not.
# Usage: ensure-device.sh COMMAND...    where COMMAND runs kfuse
set -eu

status=0
output=$("$@" devices 2>&1) || status=$?
case $status in
    0) exit 0 ;;
    1) ;;
    # Installing a driver would not mend a kfuse that does not start.
    *) printf '%s\n' "$output" >&2; exit "$status" ;;
esac

give_up() {
    echo "No OpenCL device was found. $1" >&2
    exit 1
}

command -v apt-get >/dev/null ||
    give_up "Install your GPU's OpenCL driver, or PoCL to run on the CPU (usually the package 'pocl')."

echo "No OpenCL device was found. PoCL runs OpenCL on the CPU." >&2
# PoCL does not depend on the loader, so that is named too.
"$(dirname "$0")/ensure-packages.sh" pocl-opencl-icd ocl-icd-libopencl1

"$@" devices || give_up "PoCL is installed, so check that OCL_ICD_VENDORS does not hide it."
