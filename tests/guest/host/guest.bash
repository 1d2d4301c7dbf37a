# shellcheck shell=bash
# A guest's part in crates/pvmem-guest/tests/guest/sharing. The daemon and the program outlast each call.

# eventually COMMAND...: it comes true while the daemon and the program live.
eventually() {
    local pids
    until "$@"; do
        read -ra pids <<<"$(</run/pids)"
        if ((SECONDS > 200)) || [[ ! -e /proc/${pids[0]}/exe || ! -e /proc/${pids[-1]}/exe ]]; then
            fail "never true: $*: $(cat /run/*.log /sys/fs/cgroup/work/memory.numa_stat)"
        fi
        sleep 0.3
    done
}

# background NAME COMMAND...
background() {
    setsid "${@:2}" >"/run/$1.log" 2>&1 &
    printf '%s ' $! >>/run/pids
}

# plug MIB: waits for the device's first memory.
plug() {
    modprobe virtio_mem
    until grep -q "managed *$(($1 * 256))$" /proc/zoneinfo; do sleep 0.1; done
}

# start PROGRAM...
start() {
    nvdimm pvmem
    echo +memory >/sys/fs/cgroup/cgroup.subtree_control
    mkdir /sys/fs/cgroup/work
    # Without DAMON the kernel promotes, at a pace that it counts in the program's running time.
    [[ -d /sys/kernel/mm/damon ]] ||
        echo 50 | tee /sys/kernel/debug/sched/numa_balancing/scan_{delay,period_min,period_max}_ms
    cat >/run/daemon.toml <<'END'
interval = "200ms"
[lending]
keep = "256 MiB"
[tier]
cgroups = ["/work"]
bandwidth = "1 GiB"
cells = 64
[guest]
window = "1s"
idle = "2s"
headroom = "50%"
END
    background daemon pvmemctl daemon --config /run/daemon.toml
    eventually grep -qsx ready /run/daemon.log
    echo $$ >/sys/fs/cgroup/work/cgroup.procs
    background program "$@"
    echo $$ >/sys/fs/cgroup/cgroup.procs
    eventually test -e /run/filled
}

busy() {
    : >/run/busy
}

idle() {
    rm /run/busy
}

verify() {
    : >/run/verify
    eventually test ! -e /run/verify
}

has_demoted() {
    eventually grep -q '^demoted .* for the host' /run/daemon.log
}

# Heap has more of the device than its minimum could hold, and less is free than the host can take.
is_full() {
    awk '/^Node/ { fast = $2 == "0,"; plugged = fast && $4 == "Movable" }
        fast && /pages free/ { free += $3 }
        plugged && /nr_zone_.*_anon/ { heap += $2 }
        END { exit !(heap > 24 * 256 && free < 24 * 256) }' /proc/zoneinfo
}

is_promoted() {
    eventually is_full
}

stop_daemon() {
    local daemon program
    read -r daemon program <<<"$(</run/pids)"
    echo "$program" >/run/pids
    kill "$daemon"
    eventually test ! -e "/proc/$daemon/exe"
    # The host may now take its fast memory, so the slow node stays, and demotion with it.
    (($(</sys/class/misc/pvmem0/pool/lent) > 0))
    same true "$(</sys/kernel/mm/numa/demotion_enabled)"
}
