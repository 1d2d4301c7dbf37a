# shellcheck shell=bash source-path=SCRIPTDIR
#: build tests/guest/capacity/build
. tests/guest/capacity/common.bash

file=$TMPDIR/daemon.toml
# unfit CAUSE LINE...: neither the check nor the daemon accepts these settings.
unfit() {
    printf '%s\n' "${@:2}" >"$file"
    refused "$1" pvmemctl daemon --config "$file" --check
    refused "$1" timeout 20 pvmemctl daemon --config "$file"
}

# warns CAUSE SETTING...: of a block that cannot be lent.
warns() {
    : >"$TMPDIR/log"
    start_daemon "${@:2}" >>"$TMPDIR/log"
    until [[ $(<"$TMPDIR/log") == *ready* ]]; do sleep 0.1; done
    stop_daemon
    contains "$(<"$TMPDIR/log")" "cannot lend a block: $1"
}

nvdimm pvmem
pvmemctl daemon --check >/dev/null
unfit "there is no /dev/pvmem7" '[swap]' 'device = "/dev/pvmem7"'
unfit "[tier] has no slow node" '[tier]' 'cgroups = ["/later"]'

warns "what is free is kept for the storage floor" 'storage_floor = "100%"'
pvmemctl zones --capacity-limit 64M
warns "the capacity limit has been reached" 'storage_floor = 0'
pvmemctl zones --capacity-limit none
