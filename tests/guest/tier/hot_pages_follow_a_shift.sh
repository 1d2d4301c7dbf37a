# shellcheck shell=bash source-path=SCRIPTDIR
#: build tests/guest/tier/build
#: kernel 6.12 newest
#: timeout 600
. tests/guest/tier/common.bash

kdamonds=/sys/kernel/mm/damon/admin/kdamonds
statistics=/sys/module/damon_stat/parameters/enabled
settings() {
    cat $kdamonds/nr_kdamonds /sys/kernel/mm/numa/demotion_enabled /proc/sys/kernel/numa_balancing
    if [[ -e $statistics ]]; then cat $statistics; fi
}
# Where the kernel has them they hold DAMON, until the daemon pauses them.
if [[ -e $statistics ]]; then echo Y >$statistics; fi
before=$(settings)
kmem_on
make_group
page_cache_is_demoted
dropped_pages_are_not_demoted
# In a huge page, hot and cold pages would move together.
echo never >/sys/kernel/mm/transparent_hugepage/enabled

# The limit leaves no room for two working sets, so the second must trade places with the first.
fill_heap -u 64 8 256 200 200
start_tier 'fast = "15 MiB"' 'cells = 1024'
refused "another daemon" pvmemctl daemon --config /run/daemon.toml
logs "with DAMON"

# A successor takes over what a killed daemon has left, and knows what to restore.
kill -KILL "$daemon"
wait "$daemon" 2>/dev/null || true
refused "no daemon" pvmemctl tier status
[[ $(settings) != "$before" ]]
start_tier 'fast = "15 MiB"' 'cells = 1024'
logs "with DAMON"
soon test -e /run/pvmem/tier.json
contains "$(as_user 1000 pvmemctl tier status)" "1 (slow)"
run_phases
has /run/counts intact
soon has /run/pvmem/tier.json '"by":"none"'
[[ $(pvmemctl tier status --json) =~ \"demoted_cold\":\ [1-9].*\"promoted\":\ [1-9] ]]

# Another user of DAMON destroys the daemon's kdamonds, and keeps its own.
fill_heap 4 1 4 0
soon has /run/pvmem/tier.json '"by":"damon"'
kill -STOP "$daemon"
stop_kdamonds() {
    for state in "$kdamonds"/*/state; do echo off 2>/dev/null >"$state" || true; done
    echo 1 2>/dev/null >$kdamonds/nr_kdamonds
}
soon stop_kdamonds
kill -CONT "$daemon"
logs "another program is using DAMON"
soon has /proc/sys/kernel/numa_balancing 2
stop_daemon
same "1 0" "$(cat $kdamonds/nr_kdamonds $kdamonds/0/contexts/nr_contexts | xargs)"
echo 0 >$kdamonds/nr_kdamonds
same "$before" "$(settings)"

run_phases
echo always >/sys/kernel/mm/transparent_hugepage/enabled
rmdir $group
kmem_off
