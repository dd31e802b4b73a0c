#!/bin/sh
# Installs the last commit from its git URL and from its packages, and uses each outside the checkout.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$root/target}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export KFUSE_CACHE_DIR="$work/cache"

# The first block of that language in a README.
block() { sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{/^\`\`\`\$/q;/^\`\`\`/!p;}" "$2"; }

use() {
    "$1/bin/kfuse" check softmax.kf
    "$1/bin/kfuse" run softmax.kf --random --output "$1/y.npy"
    test -s "$1/y.npy"
}

# They are built below. Cargo would verify them against those of an earlier run.
(cd "$root" && cargo package --workspace --no-verify)
cd "$work"
block text "$root/README.md" >softmax.kf

cargo install --debug --locked --root from-git --git "file://$root" --rev "$(git -C "$root" rev-parse HEAD)" kfuse
use from-git

# The packages stand in for the registry's.
version=$(from-git/bin/kfuse --version | cut -d ' ' -f 2)
mkdir .cargo
echo '[patch.crates-io]' >.cargo/config.toml
for name in kfuse kfuse-ir kfuse-onnx; do
    tar -xzf "$CARGO_TARGET_DIR/package/$name-$version.crate"
    echo "$name = { path = '$name-$version' }" >>.cargo/config.toml
done
cargo install --debug --root from-packages --path "kfuse-$version"
use from-packages

cargo new --quiet --vcs none user
echo "kfuse = { version = '$version', default-features = false, features = ['loader'] }" >>user/Cargo.toml
printf '\n[profile.dev]\nopt-level = 1\ndebug = "line-tables-only"\n' >>user/Cargo.toml
block rust "kfuse-$version/README.md" >user/src/main.rs
cargo run --manifest-path user/Cargo.toml
echo "kfuse works from its git URL and from its packages."
