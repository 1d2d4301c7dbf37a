# shellcheck shell=bash source-path=SCRIPTDIR
#: build tests/guest/capacity/build
#: kernel 6.12 newest
. tests/guest/swapctl/common.bash

huge_pages=/sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages
nvdimm pvmem
start_daemon 'keep = "256 MiB"' 'storage_floor = 0'
eventually 'lent == 256'
leave_lent
mkswap -q /dev/vda
swapon /dev/vda
mkdir $cgroups/service
echo 0 >$cgroups/service/memory.swap.max
hold within service pvmemctl run --policy nvmbind -- fill -w 96

# Huge pages take DRAM away, until both blocks could go only if half of the service's pages were swapped.
available=$(awk '/^MemAvailable:/ { print int($2 / 1024) }' /proc/meminfo)
echo $(((available - 280) / 2)) >$huge_pages
refused "No space" "$INSIDE" inside reserve /dev/pvmem0:large $((($(pool free) >> 20) + 200))
same 0 "$(pool take_backs)"

echo 0 >$huge_pages
let_go
swapoff /dev/vda
blank_disk
rmdir $cgroups/service
take_back_limit 60000
pvmemctl take-back
take_back_limit 2000
