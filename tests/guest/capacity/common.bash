# shellcheck shell=bash
# What the capacity tests share.

PATH=$TARGET/capacity:$PATH
here=tests/guest/capacity

# Gives the NVDIMM to dax_kmem, which is also how CXL memory appears: as node 1, in a slower tier.
kmem_on() {
    nvdimm devdax
    modprobe kmem
    echo dax0.0 >/sys/bus/dax/drivers/device_dax/unbind
    echo dax0.0 >/sys/bus/dax/drivers/kmem/new_id
    same 0-1 "$(</sys/devices/system/node/has_memory)"
}

kmem_off() {
    for block in /sys/devices/system/node/node1/memory[0-9]*; do
        if [[ $(<"$block/state") == online ]]; then echo offline >"$block/state"; fi
    done
    echo dax0.0 >/sys/bus/dax/drivers/kmem/remove_id
    echo dax0.0 >/sys/bus/dax/drivers/kmem/unbind
    rmmod kmem
}

# programs OPTION...: sort, a shell script and Python are right under `pvmemctl run OPTION...`.
programs() {
    same "$(seq 3000)" "$(seq 3000 -1 1 | pvmemctl run "$@" -- sort -n -S 1M)"
    same "child parent 6 parent" "$(pvmemctl run "$@" -- bash $here/forks.bash)"
    same "child parent 199990000" "$(pvmemctl run "$@" -- /usr/bin/python3 -S -c "$python")"
}

python='
import os, _thread
words = {n: str(n) * 3 for n in range(20000)}
if os.fork() == 0:
    words.clear(); os.write(1, b"child "); os._exit(0)
os.wait()
done, sums = _thread.allocate_lock(), []
done.acquire()
_thread.start_new_thread(lambda: (sums.append(sum(n for n in words if words[n] == str(n) * 3)), done.release()), ())
done.acquire()
print("parent", sums[0])'

# pool FIELD: from the module's statistics.
pool() {
    echo "$(<"/sys/class/misc/pvmem0/pool/$1")"
}

# take_back_limit MS: emulation can need far longer than the default to empty a block.
take_back_limit() {
    echo "$1" >/sys/module/pvmem/parameters/take_back_ms
}

# eventually EXPRESSION: waits until the arithmetic holds, with `lent` in MiB.
eventually() {
    local lent
    for _ in {1..600}; do
        read -r lent </sys/class/misc/pvmem0/pool/lent
        if ((lent >>= 20, $1)); then return; fi
        sleep 0.1
    done
    fail "line ${BASH_LINENO[0]}: $lent MiB is lent, and never $1"
}

# start_daemon SETTING...: lines of [lending]. Its log is the standard output.
start_daemon() {
    printf '%s\n' '[lending]' "$@" >/run/daemon.toml
    pvmemctl daemon --config /run/daemon.toml 2>&1 &
    daemon=$!
}

stop_daemon() {
    kill "$daemon"
    wait "$daemon"
}

# Ends the daemon so that it takes nothing back.
leave_lent() {
    kill -KILL "$daemon"
    wait "$daemon" 2>/dev/null || true
}

# hold COMMAND...: starts `fill -w`, and returns once it has filled its memory.
hold() {
    local said
    rm -f /run/go /run/said
    mkfifo /run/go /run/said
    "$@" </run/go >/run/said &
    holder=$!
    exec 8>/run/go 9</run/said
    read -r said <&9
    same filled "$said"
}

# Lets it check its memory, and leaves its results in $held.
let_go() {
    echo >&8
    exec 8>&-
    # shellcheck disable=SC2034
    read -r held <&9
    wait "$holder"
}
