# shellcheck shell=bash source-path=SCRIPTDIR
#: build tests/guest/capacity/build
. tests/guest/swapctl/common.bash
nvdimm pvmem
scheduler=/sys/block/vda/queue/scheduler
usual=$(sed 's/.*\[//; s/].*//' $scheduler)
echo mq-deadline >$scheduler

nothing_is_left() {
    [[ ! -e /dev/pvswap0 && ! -e /run/pvmem/pvmem0.swap && $(</proc/swaps) != *pvswap* ]]
    same 0 "$(pool swap)"
    contains "$(<$scheduler)" "[mq-deadline]"
}

refused "swap is off" pvmemctl swap status
refused "only root" as_user 1000 pvmemctl swap on /dev/vda
refused "not a block device" pvmemctl swap on /dev/null
refused "give a partition or a logical volume" pvmemctl swap on --force /etc/passwd
blank_disk
echo precious | dd of=/dev/vda bs=4096 seek=100 conv=fsync status=none
refused "holds data" pvmemctl swap on /dev/vda
refused "cannot run blkid" env PATH=/none "$(type -P pvmemctl)" swap on /dev/vda
refused "has /dev/vda open" pvmemctl swap on --force /dev/vda 3</dev/vda
refused "to 255.0 MiB of swap" pvmemctl swap on --force --size 1G /dev/vda
# These two fail late: once the scheduler is set, and once the device is made.
refused "no room for a buffer" pvmemctl swap on --force --buffer 2G /dev/vda
nothing_is_left
refused "cannot run mkswap" env PATH=/none "$(type -P pvmemctl)" swap on --force /dev/vda
nothing_is_left
same precious "$(dd if=/dev/vda bs=8 skip=51200 count=1 status=none)"

contains "$(umask 077 && pvmemctl swap on --force --buffer 4M --cache 2M /dev/vda)" "255.0 MiB of swap"
same 644 "$(stat -c %a /run/pvmem/pvmem0.swap)"
[[ $(</proc/swaps) == */dev/pvswap0*100 ]]
contains "$(<$scheduler)" "[kyber]"
contains "$(pvmemctl status)" "4.0 MiB  /dev/pvswap0"
refused "already has the swap device" pvmemctl swap on /dev/vda

mkdir -p $cgroups/service/part
refused "does not exist" pvmemctl swap bound absent 1ms
refused "memory controller" pvmemctl swap bound service/part 1ms
refused "even a page in NVM takes" pvmemctl swap bound service 1ns
pvmemctl swap bound $cgroups/service 1ns --force
pvmemctl swap bound /service 10s --percentile 99.9 --critical

hold within service/part fill -w 8
page_out service
let_go
look
same "/service 10000000000 99.9 true nvm true" "$(for field in cgroup bound_ns percentile critical \
    route meets_bound; do echo "${swap[groups.0.$field]}"; done | xargs)"
holds "${swap[groups.0.page_ins]} >= 1024 && ${swap[groups.0.page_ins_from.disk]} > 0"
holds "0 < ${swap[groups.0.latency_ns.p50]} && ${swap[groups.0.latency_ns.p50]} <= ${swap[groups.0.latency_ns.p999]}"
holds "${swap[traffic.disk_written]} > 0 && ${swap[measured.disk_iops]} > 0"
[[ ${swap[modelled.energy_joules]} == 0.00[1-9]* && ${swap[modelled.disk_lifetime_years]} != null ]]
same "false kyber" "${swap[polling]} ${swap[scheduler]}"
[[ $(pvmemctl swap status) =~ modelled:.*/service\ +p99.9\ 10s\ +yes ]]
pvmemctl swap bound service none
[[ $(pvmemctl swap status) != */service* ]]
pvmemctl swap off
nothing_is_left
refused "swap is off" pvmemctl swap off

# Its own old pages are not data. And `swapoff` leaves the rest to `swap off`.
pvmemctl swap on --scheduler keep /dev/vda
contains "$(<$scheduler)" "[mq-deadline]"
swapoff /dev/pvswap0
contains "$(pvmemctl swap status 2>&1)" "warning: the kernel is not swapping to /dev/pvswap0"
pvmemctl swap off
nothing_is_left
blank_disk
echo "$usual" >$scheduler
rmdir $cgroups/service/part $cgroups/service
