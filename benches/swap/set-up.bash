# shellcheck shell=bash
# Sourced in the guest: what every side shares, and a function for each that turns its swap on.
# DELAY_MS, NVM_MIB and BOUND_US are set.

groups=/sys/fs/cgroup
echo +memory +cpuset >$groups/cgroup.subtree_control
mkdir $groups/service $groups/hog
echo 0 >$groups/service/cpuset.cpus
echo 1 >$groups/hog/cpuset.cpus

# Debian's server is this same program under another name, in a package that would start it.
ln -s /usr/bin/redis-check-rdb /run/redis-server

# Swap sends no flush. Delaying those by 50 ms makes dm-delay use timers, and not spin on a processor.
modprobe dm-delay
path="/dev/vda 0"
dmsetup create slow --noudevsync --table \
    "0 $(blockdev --getsz /dev/vda) delay $path $DELAY_MS $path $DELAY_MS $path 50"
disk=/dev/dm-0

# Every peer has this, with the protection that an operator would give the service.
side_disk() {
    echo max >$groups/service/memory.low
    mkswap -q $disk
    swapon --priority 1 $disk
}

side_zswap() {
    modprobe lz4
    echo lz4 >/sys/module/zswap/parameters/compressor
    echo 1 >/sys/module/zswap/parameters/enabled
    side_disk
}

side_zswap_reserved() {
    side_zswap
    echo 0 >$groups/hog/memory.zswap.max
}

side_priority() {
    nvdimm block
    mkswap -q /dev/pmem0 $((NVM_MIB << 10))
    swapon --priority 2 /dev/pmem0
    side_disk
}

# side_pvm SETTING...: lines of [swap.reuse]. Nothing is lent, so the buffer is all the NVM in use.
side_pvm() {
    nvdimm pvmem
    pvmemctl swap on $disk --buffer "${NVM_MIB}M" >/dev/null
    pvmemctl swap bound service "${BOUND_US}us" --critical >/dev/null
    printf '%s\n' '[swap]' 'in_situ = false' '[swap.reuse]' "$@" >/run/daemon.toml
    taskset --cpu-list 1 pvmemctl daemon --config /run/daemon.toml &
}
