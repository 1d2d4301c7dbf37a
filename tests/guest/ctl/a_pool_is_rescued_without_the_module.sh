# shellcheck shell=bash
#: build make -s -C pvm-kernel/reader "OUT=../../$(realpath --relative-to . "$TARGET/debug")"
namespace=/sys/bus/nd/devices/namespace0.0
cd "$TMPDIR" || exit
nvdimm pvmem
seq 100000 130000 >large
pvmem put /dev/pvmem0:photos large large
listed=$(pvmemctl regions)
refused "the module is using namespace0.0" pvmemctl rescue list /dev/pvmem0
refused "the module is using namespace0.0" pvmemctl rescue copy namespace0.0 photos copy

nvdimm --keep none
refused "has no block device" pvmemctl rescue list namespace0.0
echo 1 >$namespace/force_raw
trap 'echo 0 >$namespace/force_raw' EXIT
echo namespace0.0 >/sys/bus/nd/drivers/nd_pmem/bind
[[ ! -d /sys/module/pvmem ]]
same "$listed" "$(pvmemctl rescue list namespace0.0 2>&1)"
refused "is no plain file" pvmemctl rescue copy /dev/pmem0 photos /dev/pmem0 --force
refused "is in a pool" pvmemctl rescue copy /dev/pmem0 photos /dev/pvmem0:photos
pvmemctl rescue copy /dev/pmem0 photos copy
pvmem check copy
pvmem get copy large | cmp large

# A sector of the data and one of the records fail their reads. The latter is an unused gUID's
# journal, in the page that has the journal of "photos".
line=$(LC_ALL=C grep -abom 1 115000 /dev/pmem0)
bad=$((${line%%:*} / 512)) sectors=$(blockdev --getsz /dev/pmem0)
dmsetup create failing --noudevsync --readonly <<EOT
0 25 linear /dev/pmem0 0
25 1 error
26 $((bad - 26)) linear /dev/pmem0 26
$bad 1 error
$((bad + 1)) $((sectors - bad - 1)) linear /dev/pmem0 $((bad + 1))
EOT
dmsetup mknodes
refused "is in use" pvmemctl rescue list /dev/pmem0
refused "has lost the bytes" pvmemctl rescue copy /dev/mapper/failing photos part
said=$(pvmemctl rescue copy /dev/mapper/failing photos part --allow-lost 2>&1)
dmsetup remove --noudevsync failing
contains "$said" "has 512 B of records that cannot be read"
contains "$said" "of which 4.0 KiB is lost"
refused '"large"' pvmem check part
