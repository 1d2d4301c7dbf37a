# shellcheck shell=bash source-path=SCRIPTDIR
#: build tests/guest/tier/build
#: kernel 6.12 newest
. tests/guest/tier/common.bash

nvdimm pvmem
take_back_limit 60000
make_group
# The slow node appears only once the daemon has lent it.
start_tier 'fast = "40 MiB"' 'cells = 1024' '[lending]'
eventually 'lent > 0'
# Stray accesses would make every huge page look hot.
fill_heap -o -u 96 16 8192 100 100 100
[[ $(<"/proc/$workload/smaps_rollup") =~ AnonHugePages:\ +[1-9] ]]
run_phases
has /run/counts intact
stop_daemon
same false "$(</sys/kernel/mm/numa/demotion_enabled)"
same 0 "$(</sys/kernel/mm/damon/admin/kdamonds/nr_kdamonds)"

pvmemctl take-back
take_back_limit 2000
rmdir $group
