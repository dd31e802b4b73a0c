#!/bin/sh
# Lints the crates and the Python extension for other platforms. It links and runs nothing.
# The toolchain is installed from conda-forge into DIR if it is missing.
# Usage: check-platforms.sh DIR TARGET...
set -eu

mkdir -p "$1"
dir=$(cd "$1" && pwd)
shift
cd "$(dirname "$0")/.."

version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
toolchain=$dir/rust-$version
if [ ! -d "$toolchain/lib/rustlib/src" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "Rust $version is not in $toolchain. Install micromamba, which fetches it, and try again." >&2
        exit 1
    fi
    echo "Installing Rust $version from conda-forge into $toolchain" >&2
    micromamba create --yes --quiet --prefix "$toolchain" --override-channels --channel conda-forge \
        "rust=$version" "rust-src=$version"
fi

export PATH="$toolchain/bin:$PATH" CARGO_TARGET_DIR="$dir/build"
# The standard library is checked from its source, so any target will do, with this version of Rust.
export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std,panic_unwind
# Nothing is linked, so empty archives do for the dependencies' C, and PyO3 needs no interpreter.
cat >"$dir/empty-ar" <<'END'
#!/bin/sh
for word; do
    case $word in *.a | *.lib) : >"${word#-out:}" ;; esac
done
END
chmod +x "$dir/empty-ar"
export TARGET_CC=true TARGET_CXX=true TARGET_CC_MASM_ASM=true TARGET_AR="$dir/empty-ar" SDKROOT=/
export PYO3_NO_PYTHON=1 PYO3_BUILD_EXTENSION_MODULE=1
# With one profile, the two workspaces share their build scripts and macros.
export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false CARGO_PROFILE_DEV_LTO=off

failed=
for target; do
    echo "== $target" >&2
    cargo clippy --locked --keep-going --target "$target" --workspace --all-features -- -D warnings &&
        cargo clippy --locked --keep-going --target "$target" --manifest-path python/Cargo.toml -- -D warnings ||
        failed="$failed $target"
done

if [ -n "$failed" ]; then
    echo "Failed for:$failed" >&2
    exit 1
fi
