# shellcheck shell=bash source-path=SCRIPTDIR
# What the tiering tests and their benchmark share.
. tests/guest/capacity/common.bash

PATH=$TARGET/tier:$PATH
group=/sys/fs/cgroup/tiered

make_group() {
    echo +memory >/sys/fs/cgroup/cgroup.subtree_control
    mkdir -p $group
}

# in_group COMMAND...: for a subshell, which it replaces.
in_group() {
    echo $BASHPID >$group/cgroup.procs
    exec "$@"
}

# start_tier SETTING...: lines of [tier]. Its log is /run/tier.log.
start_tier() {
    printf '%s\n' '[tier]' 'cgroups = ["/tiered"]' "$@" >/run/daemon.toml
    : >/run/tier.log
    pvmemctl daemon --config /run/daemon.toml 2>>/run/tier.log &
    daemon=$!
    logs ready
}

# soon COMMAND...: waits until it succeeds.
soon() {
    local deadline=$((SECONDS + 120))
    until "$@"; do
        ((SECONDS < deadline)) || fail "line ${BASH_LINENO[0]}: never: $*; $(cat /run/tier.log)"
        sleep 0.1
    done
}

# has FILE TEXT
has() {
    [[ $(<"$1") == *"$2"* ]]
}

# logs TEXT: waits until the daemon has said it.
logs() {
    soon has /run/tier.log "$1"
}

# fill_heap ARGUMENT...: starts `shifting` in the group. Its output is /run/counts.
fill_heap() {
    rm -f /run/go
    mkfifo /run/go
    : >/run/counts
    in_group shifting "$@" </run/go >>/run/counts &
    workload=$!
    exec 8>/run/go
    soon has /run/counts filled
}

# Runs its phases, and its check of the data.
run_phases() {
    echo >&8
    exec 8>&-
    wait "$workload"
}

# Page cache beyond the group's limit moves to slow memory.
page_cache_is_demoted() {
    start_tier 'fast = "12 MiB"'
    # A disk's cache lasts only while it is open.
    in_group bash -c "exec 3</dev/vda; head -c 32M <&3 >/dev/null; exec sleep 600" &
    local reader=$!
    soon cache_has_moved
    soon grep -q '"demoted_inactive":[1-9]' /run/pvmem/tier.json
    stop_daemon
    kill $reader
    wait $reader || true
}

cache_has_moved() {
    [[ $(grep '^file ' $group/memory.numa_stat) =~ N0=([0-9]+)\ N1=([0-9]+) ]] &&
        ((BASH_REMATCH[1] <= 13 << 20 && BASH_REMATCH[2] >= 4 << 20))
}

# Page cache that the kernel drops, in place of demoting it, is not counted.
dropped_pages_are_not_demoted() {
    start_tier 'fast = "4 MiB"'
    echo false >/sys/kernel/mm/numa/demotion_enabled
    # What the group held already may have been demoted by now.
    local before
    before=$(demoted_inactive)
    in_group bash -c "exec 3</dev/vda; head -c 16M <&3 >/dev/null; echo read >/run/read; exec sleep 600" &
    local reader=$!
    soon test -s /run/read
    soon cache_has_gone
    same "$before" "$(demoted_inactive)"
    stop_daemon
    kill $reader
    wait $reader || true
    rm /run/read
}

# From a status that is wholly later than the call. One is published twice a second.
demoted_inactive() {
    for _ in 1 2; do
        rm -f /run/pvmem/tier.json
        soon test -e /run/pvmem/tier.json
    done
    pvmemctl tier status --json | grep '"demoted_inactive"'
}

cache_has_gone() {
    [[ $(grep '^file ' $group/memory.numa_stat) =~ N0=([0-9]+) ]] && ((BASH_REMATCH[1] <= 5 << 20))
}
