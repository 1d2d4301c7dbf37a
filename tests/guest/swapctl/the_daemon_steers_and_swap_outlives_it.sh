# shellcheck shell=bash source-path=SCRIPTDIR
#: build tests/guest/capacity/build
#: kernel 6.12 newest
. tests/guest/swapctl/common.bash
nvdimm pvmem
mkdir $cgroups/{tight,loose,gone}

# A large disk that can be polled, and that takes 1 ms for the reads that are not.
modprobe null_blk memory_backed=1 gb=100 poll_queues=1 irqmode=2 completion_nsec=1000000
settings=('[swap]' 'window = "100ms"' 'max_queue = 100' '[swap.reuse]' 'enabled = false')
start_with "${settings[@]}"
until_metric 'swap_on\{\} 0'
refused "another daemon" pvmemctl daemon --config "$TMPDIR/daemon.toml"
refused "16 times DRAM" pvmemctl swap on --size 99G /dev/nullb0
[[ $(pvmemctl swap on --buffer 4M /dev/nullb0) == *" is "[67].?" GiB of swap"* ]]
pvmemctl swap bound tight 1ns --force
pvmemctl swap bound loose 10s
pvmemctl swap bound gone 10s
rmdir $cgroups/gone
until_metric 'swap_routed_to_nvm\{cgroup="/loose"\} 0'
until_metric 'swap_routed_to_nvm\{cgroup="/tight"\} 1'
while [[ $(pvmemctl swap status) == *$'\n'"id "* ]]; do sleep 0.1; done

hold within tight fill -w 8
page_out tight
let_go
until_metric 'swap_missed_windows_total\{cgroup="/tight"\} [1-9][0-9]*'
until_metric 'swap_page_in_seconds_count\{cgroup="/tight"\} [0-9]{4}'
until_metric 'swap_events_total\{event="polled"\} [1-9][0-9]*'

# Killed with pages out.
hold within loose fill -w 8
page_out loose
kill -KILL "$daemon"
wait "$daemon" || true
let_go
look
holds "${swap[groups.1.page_ins]} >= 1024 && ${swap[groups.1.page_outs_to.buffer]} == 0"

# Another takes over, and leaves every bound safe when it is stopped.
pvmemctl swap bound tight none
pvmemctl swap bound loose none
rm "$metrics"
start_with "${settings[@]}"
until_metric 'swap_queue_depth\{\} 104'
pvmemctl swap bound loose 10s
until_metric 'swap_routed_to_nvm\{cgroup="/loose"\} 0'
stop_daemon
look
same "nvm 32" "${swap[groups.0.route]} ${swap[queue_depth]}"
[[ ! -e $metrics ]]

pvmemctl swap off
rmmod null_blk
rmdir $cgroups/{tight,loose}
