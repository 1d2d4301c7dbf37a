# shellcheck shell=bash source-path=SCRIPTDIR
# The guest's half of crates/pvmem-guest/tests/guest/lending.rs: 256 MiB of DRAM, 768 of NVM, no swap.
. tests/guest/capacity/common.bash

store=/dev/pvmem0:kept
demotion=/sys/kernel/mm/numa/demotion_enabled

# text WORD BYTES
text() {
    head -c "$2" < <(yes "$1 0123456789")
}

a_program_outgrows_dram_and_a_store_grows_beside_it() {
    take_back_limit 60000
    start_daemon 'spare = "256 MiB"' 'idle = "1s"'
    eventually 'lent >= 128'
    refused "another daemon" pvmemctl daemon
    hold pvmemctl run --policy nvmrevert -- fill -w 512
    eventually 'lent == 640'

    # The store needs more than is free, so lent pages that are in use must make way.
    (($(pool free) < 150 << 20))
    text large 150M | pvmem put $store large
    (($(pool take_backs) > 0 && $(pool lent) > 0))
    let_go
    [[ $held =~ node1=[34][0-9][0-9]\ neither=0 ]] || fail "$held"
    same "$(text large 150M | cksum)" "$(pvmem get $store large | cksum)"
    same "oom_kill 0 pswpout 0" "$(grep -E '^(oom_kill|pswpout) ' /proc/vmstat | sort | xargs)"

    eventually 'lent <= 256'
    stop_daemon
    same false "$(<$demotion)"
    pvmem rm $store large
}

the_daemon_leaves_a_busy_block_lent() {
    start_daemon 'keep = "384 MiB"'
    eventually 'lent >= 384'
    leave_lent
    hold pvmemctl run --policy nvmbind -- fill -w 40
    start_daemon 'keep = 0' 'spare = 0' 'idle = "1ms"'
    eventually 'lent < 384'
    sleep 0.5
    let_go
    [[ $held =~ node1=(2[4-9]|3.|40)\  ]] || fail "$held"
    stop_daemon
}

a_pinned_page_holds_up_only_its_own_block() {
    start_daemon 'keep = "384 MiB"'
    eventually 'lent >= 384'
    leave_lent
    hold pvmemctl run --policy nvmbind -- fill -w -P 8
    take_back_limit 700
    start_daemon 'keep = 0' 'idle = "1ms"'
    eventually 'lent == 128'
    until (($(pool failed_take_backs) > 0)); do sleep 0.1; done
    let_go
    eventually 'lent == 0'
    stop_daemon
}

a_binding_outlasts_its_node() {
    start_daemon 'keep = "256 MiB"'
    eventually 'lent >= 256'
    leave_lent
    mkfifo /run/later
    pvmemctl run --policy nvmbind -- bash -c 'echo bound; read -r </run/later; fill 16' >/run/bound &
    local bound=$!
    until [[ -s /run/bound ]]; do sleep 0.1; done
    start_daemon 'keep = 0' 'spare = 0' 'idle = "1ms"'
    eventually 'lent == 0'
    stop_daemon
    start_daemon 'keep = "256 MiB"'
    eventually 'lent >= 256'
    leave_lent
    echo >/run/later
    wait $bound
    contains "$(</run/bound)" "node1=16 "
}

the_floor_is_never_lent() {
    start_daemon 'keep = "100%"' 'storage_floor = "400 MiB"'
    eventually 'lent == 256'
    sleep 0.5
    same $((256 << 20)) "$(pool lent)"
    stop_daemon
}

# churn ROUND: moves the boundary to and fro under pages in use, and stores objects, until killed.
churn() {
    take_back_limit 60000
    for ((n = 0; ; n++)); do
        text "$1-$n" 300K | pvmem put $store "$1-$n"
        echo "stored $1-$n"
    done &
    while true; do
        start_daemon 'keep = "384 MiB"' 'storage_floor = 0' 'idle = "1ms"'
        eventually 'lent == 384'
        hold pvmemctl run --policy nvmpreferred -- fill -w 8
        leave_lent
        echo filled lent pages
        start_daemon 'keep = 0' 'idle = "1ms"'
        eventually 'lent == 0'
        stop_daemon
        let_go
    done
}

# nothing_was_lost NAME...: after a kill, with these objects acknowledged.
nothing_was_lost() {
    nvdimm --keep pvmem
    same 0 "$(pool lent)"
    pvmemctl check
    pvmem check $store
    pvmem export $store /run/exported
    for name; do cmp <(text "$name" 300K) "/run/exported/$name"; done
    rm -r /run/exported

    # All that the store does not hold can be had, and shows nothing of what lent pages held.
    local free=$((($(pool size) - $(pool metadata) - $(pool persistent)) >> 20))
    same $free $(($(pool free) >> 20))
    ((free > 700))
    # The allocator's rounding loses some, but less than a block.
    local got
    got=$(pvmemctl run --policy nvmbind -- fill -z 1024)
    ((got > free - 96)) || fail "only $got of $free MiB could be had"
}
