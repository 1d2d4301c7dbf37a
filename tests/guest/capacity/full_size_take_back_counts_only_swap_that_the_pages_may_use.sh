# shellcheck shell=bash source-path=SCRIPTDIR
#: build tests/guest/capacity/build
#: memory 256
#: nvdimm 768
#: disk 1024
#: timeout 600
. tests/guest/swapctl/common.bash

reserve=("$INSIDE" inside reserve /dev/pvmem0:large 560)
kills=$(grep '^oom_kill ' /proc/vmstat)
nvdimm pvmem
chmod 666 /dev/pvmem0
take_back_limit 60000
mkswap -q /dev/vda
swapon /dev/vda
mkdir $cgroups/service
echo 0 >$cgroups/service/memory.swap.max
start_daemon 'keep = "640 MiB"' 'storage_floor = 0'
eventually 'lent >= 512'
hold within service fill -w 380

# The daemon may still be lending a block for those pages.
refused "No space" as_user 1000 "${reserve[@]}"
same 0 "$(pool take_backs)"

# Once the pages may be swapped, it is served, and no block is lent from under it.
eventually 'lent >= 512'
stop_daemon
start_daemon 'keep = 0' 'storage_floor = 0'
echo max >$cgroups/service/memory.swap.max
lends=$(pool lends)
as_user 1000 "${reserve[@]}"
same "$lends" "$(pool lends)"
let_go
same "$kills" "$(grep '^oom_kill ' /proc/vmstat)"

stop_daemon
pvmemctl take-back
swapoff /dev/vda
rmdir $cgroups/service
take_back_limit 2000
