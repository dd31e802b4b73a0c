#!/bin/sh
# Checks that Mesa's rusticl on llvmpipe gives no wrong result. It cuts long loops short, so kfuse
# must refuse it, and choose PoCL where there are both. The driver is unpacked into DIR/rusticl, and
# so never joins those of the system.
# Usage: check-rusticl.sh DIR KFUSE
set -eu

mkdir -p "$1/rusticl"
dir=$(cd "$1/rusticl" && pwd)
kfuse=$2
graph="examples/workloads/softmax.kf --size n=10"

if [ ! -d "$dir/usr" ]; then
    scripts/ensure-packages.sh libclc-15 libclang-cpp15 libllvmspirvlib15 libdrm-amdgpu1 \
        libdrm-nouveau2 libdrm-radeon1 libelf1 libsensors5
    (cd "$dir" && apt-get download mesa-opencl-icd && dpkg --extract mesa-opencl-icd_*.deb .)
fi
mkdir -p "$dir/vendors"
find "$dir/usr/lib" -name libRusticlOpenCL.so.1 >"$dir/vendors/rusticl.icd"
cp /etc/OpenCL/vendors/pocl.icd "$dir/vendors"

unset KFUSE_DEVICE
export OCL_ICD_VENDORS="$dir/vendors" RUSTICL_ENABLE=llvmpipe LP_CL=1
echo "== rusticl" >&2
"$kfuse" devices
# shellcheck disable=SC2086 # The graph and its size are several words.
"$kfuse" check $graph
# shellcheck disable=SC2086
if refusal=$(KFUSE_ALLOW_INEXACT=1 "$kfuse" run $graph --random --device rusticl 2>&1); then
    echo "rusticl ran a graph. If it is exact now, add it to on-each-driver.sh." >&2
    exit 1
fi
echo "$refusal" | grep "error: .* fails kfuse's test of long loops"
