# shellcheck shell=bash source-path=SCRIPTDIR
#: build tests/guest/capacity/build
#: kernel 6.12 newest
. tests/guest/swapctl/common.bash
nvdimm pvmem
mkdir $cgroups/{service,batch}
blank_disk
pvmemctl swap on --buffer 64M /dev/vda
pvmemctl swap bound service 1ms --force
hold within service fill -w 8

# Leaves 90 MiB of DRAM: short for the daemon, and not yet for the kernel.
mkdir "$TMPDIR/ballast"
mount -t tmpfs -o huge=within_size,size=2G,mpol=bind:0 ballast "$TMPDIR/ballast"
squeeze() {
    local mib
    echo 1 >/proc/sys/vm/drop_caches
    mib=$(awk '/MemFree|\(file\)/ { kib += $4 } END { print int(kib / 1024) - 90 }' \
        /sys/devices/system/node/node0/meminfo)
    ((mib <= 0)) || fallocate -l "${mib}M" "$TMPDIR/ballast/$1"
}
squeeze first

# With the kernel's demotion off, only the daemon can move a page.
start_with '[lending]' 'demote = false' 'spare = 0' '[swap]' 'window = "100ms"' \
    '[swap.reuse]' 'enabled = false'
until_metric 'swap_on\{\} 1'
echo 3M >$cgroups/batch/memory.max
(within batch fill 4)
squeeze again

until_metric 'swap_demoted_bytes_total\{\} [89][0-9]{6}'
look
holds "${swap[nv_zone.used]} >= 6 << 20 && ${swap[nv_zone.used]} <= ${swap[nv_zone.size]}"
holds "$(pool swap) + ${swap[nv_zone.used]} <= 64 << 20"
let_go
[[ $held == "node0=0 node1="[78]" neither=0"* ]] || fail "$held"
look
same 0 "${swap[groups.0.page_ins]}"

umount "$TMPDIR/ballast"
stop_daemon
look
same $((64 << 20)) "${swap[buffer.size]}"
pvmemctl swap off
blank_disk
rmdir $cgroups/{service,batch}
