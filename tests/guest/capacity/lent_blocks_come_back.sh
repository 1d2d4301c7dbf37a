# shellcheck shell=bash source-path=SCRIPTDIR
#: build tests/guest/capacity/build
. tests/guest/capacity/common.bash

demotion=/sys/kernel/mm/numa/demotion_enabled
# Leaves pages on the node that no policy keeps there, as a spike does.
spill() {
    pvmemctl run --policy nvmbind -- dd if=/dev/zero of="$TMPDIR/spilled" bs=1M count=20 status=none
}
nvdimm pvmem
take_back_limit 60000

start_daemon
eventually 'lent == 128'
spill
leave_lent
start_daemon 'keep = 0' 'idle = "1ms"'
eventually 'lent == 0'
stop_daemon

# A daemon that is stopped takes back what it kept.
start_daemon
eventually 'lent == 128'
stop_daemon
same "0 false" "$(pool lent) $(<$demotion)"

# It leaves what a program has asked for, and the command takes that too.
start_daemon 'spare = 0' >"$TMPDIR/log"
eventually 'lent == 128'
hold pvmemctl run --policy nvmbind -- fill -w 20
stop_daemon
# The daemon may have lent a second block by then, to stay ahead of the program.
left="$(($(pool lent) >> 20)).0 MiB"
contains "$(<"$TMPDIR/log")" "$left stays lent"
same true "$(<$demotion)"
refused "only root" as_user 1000 pvmemctl take-back
same "took back $left" "$(pvmemctl take-back)"
same "0 false" "$(pool lent) $(<$demotion)"
let_go
contains "$held" "node0=20 "
take_back_limit 2000
rm "$TMPDIR/spilled"
nvdimm none
