#!/bin/sh
# Builds the source distribution, the wheel and the crates into DIR, and checks them. It publishes
# nothing. `make dist` supplies maturin, Zig and twine.
# Usage: dist.sh DIR PROFILE
set -eu

mkdir -p "$1"
out=$(cd "$1" && pwd)
profile=$2
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -f "$out"/kfuse-*.whl "$out"/kfuse-*.tar.gz "$out"/kfuse-*.crate

fail() {
    echo "$1" >&2
    exit 1
}

version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
grep -qx "version = \"$version\"" python/Cargo.toml || fail "python/Cargo.toml is not at version $version."
[ -z "$(git status --porcelain)" ] || fail "Commit or remove your changes first: packages are made of a commit."

maturin sdist --manifest-path python/Cargo.toml --out "$work/dist"

# The wheel is built from the source distribution, away from the checkout, so that one is whole.
tar -xzf "$work/dist/kfuse-$version.tar.gz" -C "$work"
set -- --locked --profile "$profile" --out "$work/dist"
if [ "$(uname)" = Linux ]; then
    # Zig takes no archive for a shared library, so an empty linker script stands in for that of build.rs.
    mkdir "$work/stub"
    echo '/* Empty. */' >"$work/stub/libOpenCL.so"
    set -- "$@" --zig --compatibility manylinux_2_28 -- -L "$work/stub"
fi
(cd "$work/kfuse-$version" && maturin build "$@")
twine check --strict "$work"/dist/*

# The interpreter needs no device.
python3 -m venv "$work/env"
"$work/env/bin/pip" install --quiet --no-compile "$work"/dist/*.whl
"$work/env/bin/python" -I -c '
import kfuse, numpy
assert kfuse.jit(numpy.sum, interpret=True)(numpy.arange(4)) == 6'

# Cargo builds each crate from its package, which takes no optimising. In a folder that it has used
# before, it would build them against the earlier packages of this version.
CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false \
    cargo package --workspace --locked --target-dir "$work/target"
cp "$work"/target/package/*.crate "$work/dist"

for package in "$work"/dist/*; do
    case $package in
        *.whl) files=$(python3 -m zipfile --list "$package") ;;
        *) files=$(tar -tzf "$package") ;;
    esac
    for licence in LICENSE-APACHE LICENSE-MIT; do
        echo "$files" | grep -q "/$licence" || fail "${package##*/} lacks $licence."
    done
done

# Only what has passed gets there.
mv "$work"/dist/* "$out"
ls -l "$out"
