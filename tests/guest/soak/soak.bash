# shellcheck shell=bash source-path=SCRIPTDIR
# The guest's half of `cargo xtask soak`: 384 MiB of DRAM, 1 GiB of NVM, and $seconds to run for.
# Each workload does one round, which checks all that it wrote, and is repeated beside the others.
. tests/guest/swapctl/common.bash
PATH=$TARGET/tier:$PATH

# data NUMBER BYTES: no two pages of it are alike.
data() {
    head -c "$2" < <(seq "$(($1 + 1))$(printf '%040d' 0)" inf || true)
}

# holds_data STORE NAME NUMBER BYTES
holds_data() {
    pvmem get "$1" "$2" | cmp - <(data "$3" "$4")
}

# Replaces one of eight objects, after checking what an earlier round left there.
small_objects() {
    local store=/dev/pvmem0:small name=$(($1 % 8))
    local size=$((1 + name * name * name * 2999))
    if (($1 >= 8)); then holds_data $store $name $(($1 - 8)) $size; fi
    data "$1" $size | pvmem put $store $name
    holds_data $store $name "$1" $size
}

# Grows by more than the daemon leaves free, so that lent blocks are taken back. It may be refused.
large_object() {
    local store=/dev/pvmem0:large said
    if said=$(data "$1" 200M | pvmem put $store large 2>&1); then
        holds_data $store large "$1" 200M
        pvmem rm $store large
        echo >>"$TMPDIR/large.stored"
    else
        contains "$said" "is full"
    fi
    pvmem check $store >/dev/null
    sleep 5
}

# Outgrows DRAM, and then leaves the machine time to take the blocks back.
spike() {
    pvmemctl run --policy nvmrevert -- fill -p 1 -t 2000 280 >/dev/null
    sleep 10
}

# Two groups that are each larger than their limit. One has a bound, and the compressed cache.
swapping() {
    (within service fill -p 1 -t 500 32 >/dev/null)
    (within batch fill -p 1 -t 500 32 >/dev/null)
}

tiering() {
    contains "$(echo | within tiered shifting -f 32 32 4 256 10 10)" intact
}

heap_in_the_pool() {
    pvmemctl run --nvm /dev/pvmem0 --policy nvmpreferred -- fill -p 1 16 >/dev/null
    pvmemctl run --nvm /dev/pvmem0 --policy nvmpreferred -- unmodified moment >/dev/null
    sleep 5
}

# repeat WORKLOAD: counts its rounds in a file.
repeat() {
    local round
    for ((round = 0; round == 0 || SECONDS < end; round++)); do
        "$1" $round
        echo >>"$TMPDIR/$1.rounds"
    done
}

count() {
    wc -l <"$TMPDIR/$1"
}

vmstat() {
    awk -v name="$1" '$1 ~ "^" name { sum += $2 } END { print sum + 0 }' /proc/vmstat
}

progress() {
    local workload line="$((SECONDS - start)) s; rounds:"
    for workload in "${workloads[@]}"; do line+=" $workload $(count "$workload.rounds"),"; done
    echo "$line blocks lent $(pool lends), taken back $(pool take_backs);" \
        "pages swapped in $(vmstat pswpin), demoted $(vmstat pgdemote)"
}

contains "$(</proc/cmdline)" slub_debug=FZP
same 1 "$(</proc/sys/kernel/panic_on_warn)"
nvdimm pvmem
empty=$(pool free)
take_back_limit 60000
data 77 8M | pvmem put /dev/pvmem0:kept kept
mkdir $cgroups/{service,batch,tiered}
echo 24M | tee $cgroups/{service,batch}/memory.max >/dev/null
pvmemctl swap on --buffer 16M --cache 4M /dev/vda >/dev/null
pvmemctl swap bound service 5ms --critical --force
start_with '[lending]' 'spare = "256 MiB"' 'idle = "3s"' '[swap]' \
    '[tier]' 'cgroups = ["/tiered"]' 'fast = "12 MiB"' 'cells = 512' >"$TMPDIR/daemon.log"
eventually 'lent > 0'

workloads=(small_objects large_object spike swapping tiering heap_in_the_pool)
start=$SECONDS end=$((SECONDS + ${seconds:?})) reported=$SECONDS
declare -A running
: >"$TMPDIR/large.stored"
for workload in "${workloads[@]}"; do
    : >"$TMPDIR/$workload.rounds"
    repeat "$workload" &
    running[$workload]=$!
done
while ((${#running[@]})); do
    sleep 2
    kill -0 "$daemon" || fail "the daemon has ended: $(tail "$TMPDIR/daemon.log")"
    for workload in "${!running[@]}"; do
        if kill -0 "${running[$workload]}" 2>/dev/null; then continue; fi
        wait "${running[$workload]}" || fail "$workload failed: $(dmesg | tail -n 40)"
        unset "running[$workload]"
    done
    if ((SECONDS >= reported + 60)); then progress && reported=$SECONDS; fi
done
progress

# Each mechanism was at work, and killed nothing.
look
holds "${swap[groups.0.page_ins]} > 0 && ${swap[groups.1.page_ins]} > 0"
holds "${swap[traffic.disk_read]} > 0 && ${swap[traffic.nvm_read]} > 0"
holds "${swap[counters.write_errors]} == 0"
(($(pool lends) > 1 && $(pool take_backs) > 0)) || fail "the boundary never moved both ways"
(($(count large.stored) > 0)) || fail "the large object was always refused"
[[ $(pvmemctl tier status --json) =~ \"demoted_(cold|inactive)\":\ [1-9] ]] || fail "nothing was demoted"
same 0 "$(vmstat oom_kill)"

# Everything comes back, and what was stored is whole after the module has let go of it.
stop_daemon
pvmemctl take-back >/dev/null
pvmemctl swap off
same "0 0 0" "$(pool lent) $(pool capacity) $(pool swap)"
nvdimm --keep pvmem
pvmemctl check >/dev/null
holds_data /dev/pvmem0:kept kept 77 8M
for store in /dev/pvmem0:{kept,small,large}; do
    pvmem check "$store" >/dev/null
    pvmemctl delete "$store"
done
same "$empty" "$(pool free)"
