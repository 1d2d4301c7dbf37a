# shellcheck shell=bash
#: kernel 6.12 newest
cd "$TMPDIR" || exit
head -c 2M /dev/zero >zeros

# An export survives a crash of its file system, which loses all that is not synced.
nvdimm block
mkfs.ext4 -q -F -E nodiscard,lazy_journal_init=1 /dev/pmem0 32M
mkdir disk
mount /dev/pmem0 disk
echo exported | pvmem put S deep/file
for line in "export S disk/out" "export S --tar disk/tar"; do
    # shellcheck disable=SC2086
    pvmem $line
    xfs_io -x -c shutdown disk
    umount disk
    mount /dev/pmem0 disk
done
same "exported exported" "$(<disk/out/deep/file) $(tar xOf disk/tar)"
umount disk

# A sparse copy on a full disk can be read, and a writer is told that the disk is full.
pvmem put S zeros zeros
nvdimm ext4
mount -t tmpfs -o size=8M tmpfs disk
for place in /mnt/nvdimm disk; do
    cp --sparse=always S $place/S
    for size in 256M 16M 1M 64K 4K; do
        while fallocate -l $size "$(mktemp -p $place)" 2>/dev/null; do :; done
    done
    PVMEM_FORCE_PMEM=1 pvmem get $place/S zeros | cmp - zeros
    PVMEM_FORCE_PMEM=1 refused "is full" pvmem put $place/S zeros zeros
    rm $place/tmp.*
    PVMEM_FORCE_PMEM=1 pvmem put $place/S zeros zeros
done
umount disk

# A device has no holes to punch, so a compaction writes zeros over what was freed.
nvdimm devdax
yes secret | head -c 100K | pvmem put /dev/dax0.0 large || :
pvmem rm /dev/dax0.0 large
pvmem compact /dev/dax0.0
perl -e 'open(my $f, "<", "/dev/dax0.0") or die $!; my $len = 4 << 20;
    my $at = syscall(9, 0, $len, 1, 1, fileno $f, 0); die $! if $at == -1;
    exit(index(unpack("P$len", pack("Q", $at)), "secret") >= 0)' || fail "a secret is left"

# Its region stops being persistent.
echo 1 >/sys/bus/nd/devices/region0/read_only
refused "read-only region" pvmem put /dev/dax0.0 a zeros
pvmem check /dev/dax0.0
PVMEM_FORCE_PMEM=1 pvmem put /dev/dax0.0 a zeros
echo 0 >/sys/bus/nd/devices/region0/read_only

# Both processes are number 1, each in its own container.
mkfifo input
unshare --pid --fork --mount-proc pvmem put S slow <input &
exec 3>input
head -c 5M /dev/zero >&3
refused "another container" unshare --pid --fork --mount-proc pvmem put S b zeros --wait 0
exec 3>&-
wait $!
