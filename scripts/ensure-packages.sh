#!/bin/sh
# Installs those of the Debian packages that are missing, saying so first.
# Usage: ensure-packages.sh PACKAGE...
set -eu

if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get, so assuming that you have what Debian calls: $*" >&2
    exit 0
fi

# apt-get fails if another is running, so callers take turns.
exec 9<"$0"
flock 9

missing=
for package; do
    status=$(dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null) || true
    echo "$status" | grep -qx installed || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
if [ "$(id -u)" -ne 0 ]; then
    if ! command -v sudo >/dev/null; then
        echo "Packages are missing. As root, run: apt-get install$missing" >&2
        exit 1
    fi
    sudo=sudo
fi

echo "Installing missing packages:" >&2
echo "    ${sudo:+$sudo }apt-get install$missing" >&2
# One unreachable source fails the update, and need not fail the install.
$sudo apt-get update -qq || true
# shellcheck disable=SC2086 # One word for each package.
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
