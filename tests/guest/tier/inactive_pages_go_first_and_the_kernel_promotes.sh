# shellcheck shell=bash source-path=SCRIPTDIR
#: build tests/guest/tier/build
#: kernel 6.1
#: timeout 600
. tests/guest/tier/common.bash

settings() {
    cat /sys/kernel/mm/numa/demotion_enabled /proc/sys/kernel/numa_balancing
}
before=$(settings)
kmem_on
make_group
page_cache_is_demoted
dropped_pages_are_not_demoted

start_tier
fill_heap -u 16 4 64 200
logs "this kernel has no DAMON, so the kernel's NUMA balancing promotes"
run_phases
has /run/counts intact
stop_daemon
same "$before" "$(settings)"
rmdir $group
kmem_off
