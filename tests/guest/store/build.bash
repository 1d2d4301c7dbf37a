# shellcheck shell=bash
# Builds the store's test programs, and links them into $TARGET/store-tests under their own names.
set -euo pipefail
mkdir -p "$TARGET/store-tests"
cargo test-most --no-run --message-format=json-render-diagnostics \
    --test store --test damage --test typed --test crash |
    sed -n 's/.*"executable":"\([^"]*\/deps\/[^"]*\)".*/\1/p' |
    while read -r program; do
        name=${program##*/}
        ln -sf "$program" "$TARGET/store-tests/${name%-*}"
    done
