#!/usr/bin/env bash
# Installs the committed code in each of four ways, and has each train and tag in an empty folder elsewhere.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# The four builds share their dependencies.
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$repository/target/install}"
git clone --quiet "$repository" "$work/clone"

in_empty_folder() {
    cd "$(mktemp -d "$work/empty-XXXX")"
    printf 'fly to [Rome](city)\na seat to [New York](city) please\n' > data.txt
}

check_command() (
    in_empty_folder
    "$work/$1/bin/slotwise" train data.txt --from fast -o model
    "$work/$1/bin/slotwise" tag -m model "fly to Lisbon" | grep '"value":"Lisbon"'
    echo "ok: $1"
)

check_package() (
    in_empty_folder
    python3 -m venv "$work/$1"
    "$work/$1/bin/pip" install --quiet "$2"
    "$work/$1/bin/python" -c 'import slotwise; print(slotwise.train("data.txt", start="fast").tag("fly to Lisbon"))' |
        grep "'value': 'Lisbon'"
    echo "ok: $1"
)

cargo install --quiet --locked --git "file://$work/clone" --root "$work/cargo-git" slotwise-cli
check_command cargo-git

# The crates are not on a registry yet, so each is pointed at its unpacked siblings.
(cd "$work/clone" && cargo package --quiet --workspace --no-verify --target-dir "$work/packed" \
    --exclude slotwise-benches --exclude slotwise-py --exclude slotwise-tests)
mkdir "$work/crates"
patches=()
for crate in "$work"/packed/package/*.crate; do
    tar -xzf "$crate" -C "$work/crates"
    folder=$(basename "$crate" .crate)
    [ "${folder%-*}" = slotwise-cli ] || patches+=(--config "patch.crates-io.${folder%-*}.path='$work/crates/$folder'")
done
(cd "$work"/crates/slotwise-cli-* && cargo build --quiet --release "${patches[@]}")
mkdir -p "$work/cargo-package/bin"
cp "$CARGO_TARGET_DIR/release/slotwise" "$work/cargo-package/bin"
check_command cargo-package

python3 -m pip wheel --quiet --no-deps --wheel-dir "$work/wheels" "$work/clone"
check_package wheel "$work"/wheels/slotwise-*-abi3-*.whl

check_package pip-git "git+file://$work/clone"
