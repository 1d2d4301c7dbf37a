# shellcheck shell=bash source-path=SCRIPTDIR
#: build tests/guest/capacity/build
#: memory 256
#: nvdimm 768
#: disk 1024
#: timeout 600
. tests/guest/swapctl/common.bash

kills=$(grep '^oom_kill ' /proc/vmstat)
nvdimm pvmem
take_back_limit 60000

# The daemon looks so seldom, and lends so little, that the program outruns it.
start_with 'interval = "3s"' '[lending]' 'spare = 0' 'watermark = 0'
eventually 'lent > 0'
pvmemctl run --policy nvmbind -- fill 400
stop_daemon
contains "$(dmesg)" "waiting for a block to be lent"
same "$kills" "$(grep '^oom_kill ' /proc/vmstat)"

# What a spike pushed out of DRAM goes back there.
head -c 40M /dev/urandom >"$TMPDIR/bystander"
sum=$(cksum <"$TMPDIR/bystander")
start_daemon 'keep = 0' 'idle = "1s"'
fill 400
eventually 'lent == 0'
same "$sum" "$(cksum <"$TMPDIR/bystander")"
rm "$TMPDIR/bystander"
stop_daemon
take_back_limit 2000
