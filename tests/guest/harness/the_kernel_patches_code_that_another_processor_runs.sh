# shellcheck shell=bash
#: kernel 6.12 newest
#: processors parallel
# The switch rewrites the scheduler, which a sleeper and a spinner keep busy on the other processor.
# Without retranslate.ko the guest panics.
switch=/proc/sys/kernel/sched_schedstats
taskset -c 1 bash -c 'exec 9<> <(:); while :; do read -rt 0.0001 -u 9 || :; done' &
taskset -c 1 bash -c 'while :; do :; done' &
taskset -c 0 bash -ec "for _ in {1..300}; do echo 1 >$switch; echo 0 >$switch; done"
same 0-1 "$(cat /sys/devices/system/cpu/online)"
