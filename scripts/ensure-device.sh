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
sudo=
if [ "$(id -u)" -ne 0 ]; then
    command -v sudo >/dev/null || give_up "As root, run: apt-get install pocl-opencl-icd ocl-icd-libopencl1"
    sudo=sudo
fi

echo "No OpenCL device was found. Installing PoCL, which runs OpenCL on the CPU:" >&2
echo "    ${sudo:+$sudo }apt-get install pocl-opencl-icd ocl-icd-libopencl1" >&2
# PoCL does not depend on the loader, so that is named too.
# One unreachable source fails the update, and need not fail the install.
$sudo apt-get update -qq || true
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends pocl-opencl-icd ocl-icd-libopencl1

"$@" devices || give_up "PoCL is installed, so check that OCL_ICD_VENDORS does not hide it."
