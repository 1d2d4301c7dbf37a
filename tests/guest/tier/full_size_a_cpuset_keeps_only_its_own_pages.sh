# shellcheck shell=bash source-path=SCRIPTDIR
#: build tests/guest/tier/build
#: kernel 6.12 newest
#: timeout 600
. tests/guest/tier/common.bash

kmem_on
make_group
echo never >/sys/kernel/mm/transparent_hugepage/enabled
echo +cpuset | tee /sys/fs/cgroup/cgroup.subtree_control $group/cgroup.subtree_control
mkdir $group/confined $group/free
echo 0 >$group/confined/cpuset.mems

# Its cells are the coldest, so they are the first to be chosen for demotion.
group=$group/confined fill_heap -f 8 8 1 4 0
confined=$workload
exec 7>&8
group=$group/free fill_heap -u 64 8 256 200 200
start_tier 'fast = "23 MiB"' 'cells = 1024'
run_phases
has /run/counts intact
stop_daemon
if has /run/tier.log warning; then fail "$(</run/tier.log)"; fi

exec 7>&-
wait "$confined"
echo always >/sys/kernel/mm/transparent_hugepage/enabled
rmdir $group/confined $group/free $group
echo -cpuset >/sys/fs/cgroup/cgroup.subtree_control
kmem_off
