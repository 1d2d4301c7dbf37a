# shellcheck shell=bash source-path=SCRIPTDIR
# Runs the first example of each guide in docs/operate, and checks what its text promises.
#: build cargo build --locked -p pvmem-capacity-c -p pvmem-preload
#: kernel 6.12
#: timeout 120
. tests/guest/swapctl/common.bash

# The index has no example, and the other two have steps of their own in `cargo xtask test`.
covered=(README.md packages.md guest.md)

# try PAGE: runs its first `sh` block in this shell, and leaves what that printed in $said.
try() {
    awk '/^```sh$/ { inside = 1; next } inside && /^```$/ { exit } inside' "docs/operate/$1" >"$TMPDIR/$1.sh"
    # shellcheck source=/dev/null
    . "$TMPDIR/$1.sh" >"$TMPDIR/said"
    said=$(<"$TMPDIR/said")
    covered+=("$1")
}

nvdimm module
try pvmemctl.md
contains "$said" 'applications: 1 of'
same "$(<docs/operate/README.md)" "$(pvmem get /dev/pvmem0:manual README.md)"

try module.md
same ready "${said%%$'\n'*}"

try capacity.md 2>"$TMPDIR/report"
contains "$(<"$TMPDIR/report")" /dev/pvmem0
same "$(seq 10000 -1 1)" "$(</tmp/sorted)"

blank_disk
try swap.md
contains "$said" '/web '
contains "$said" 'p99 2'
pvmemctl swap off

try tiering.md
daemon=$!
contains "$said" '1 (slow)'
stop_daemon
pvmemctl take-back

try host.md
contains "$said" '[guests.web]'

rmdir $cgroups/web
rm /tmp/sorted /tmp/host.toml /run/tier.toml
for page in docs/operate/*.md; do contains " ${covered[*]} " " ${page##*/} "; done
