# shellcheck shell=bash
store=$TMPDIR/disk/store
sectors=$(blockdev --getsz /dev/vda)
mkdir -p "$TMPDIR"/{disk,tree}
dmsetup create failing --noudevsync --table "0 $sectors linear /dev/vda 0"
dmsetup mknodes
mkfs.ext4 -qF -b 4096 /dev/mapper/failing
mount /dev/mapper/failing "$TMPDIR/disk"
trap 'umount "$TMPDIR/disk"; dmsetup remove --noudevsync failing' EXIT

seq 100000 130000 >"$TMPDIR/tree/large"
for number in {100..399}; do echo "small $number" >"$TMPDIR/tree/$number-has-a-name-of-some-length"; done
pvmem import "$store" "$TMPDIR/tree"
cp "$store" "$TMPDIR/image"
sync

# break_page OFFSET: the device fails each read of that page of the store.
break_page() {
    local at
    at=$(debugfs -R "bmap /store $(($1 / 4096))" /dev/vda 2>/dev/null)
    dmsetup reload failing <<EOT
0 $((at * 8)) linear /dev/vda 0
$((at * 8)) 8 error
$((at * 8 + 8)) $((sectors - at * 8 - 8)) linear /dev/vda $((at * 8 + 8))
EOT
    dmsetup resume --noudevsync failing
    dd if="$store" iflag=nocache count=0 status=none
}

# place PATTERN: where the store last has it.
place() {
    LC_ALL=C grep -aobP "$1" "$TMPDIR/image" | tail -n 1 | cut -d: -f1
}

# survives OFFSET WORDS EXPORTED SALVAGED: each command names the loss, and gives at least that many
# files back.
survives() {
    break_page "$1"
    rm -rf "$TMPDIR"/{out,new,again}
    refused "$2" pvmem check "$store"
    refused "$2" pvmem export "$store" "$TMPDIR/out"
    pvmem backup "$store" "$TMPDIR/new" 2>"$TMPDIR/said" && fail "the backup passed the loss at $1 on"
    contains "$(<"$TMPDIR/said")" "damaged"
    pvmem salvage "$store" "$TMPDIR/new" >/dev/null
    pvmem export "$TMPDIR/new" "$TMPDIR/again"
    same "" "$(diff -rq "$TMPDIR"/{tree,out} | grep -v '^Only in' || true)"
    same "" "$(diff -rq "$TMPDIR"/{tree,again} | grep -v '^Only in' || true)"
    (($(find "$TMPDIR/out" -type f | wc -l) >= $3)) || fail "the export lost more at $1"
    (($(find "$TMPDIR/again" -type f | wc -l) >= $4)) || fail "the salvage lost more at $1"
}

survives "$(place 115000)" '"large"' 300 301
same 4096 "$(cmp -l "$TMPDIR"/{tree,again/lost+found}/large | wc -l || true)"
refused "cannot read" pvmem get "$store" large
survives "$(place 'small 250')" 250-has-a-name 250 250
# A leaf's cells are packed, each an offset and a name.
survives "$(place '(?s)251-has-a-name-of-some-length.{8}250-has')" "cannot read" 150 301
# The first chunk's table says where everything is.
break_page $((576 << 10))
refused "cannot read" pvmem check "$store"
refused "cannot read" pvmem export "$store" "$TMPDIR/more"
pvmem salvage "$store" "$TMPDIR/last" >/dev/null
same 301 "$(pvmem ls "$TMPDIR/last" | wc -l)"
