# shellcheck shell=bash source-path=SCRIPTDIR
# The NVDIMM holds the pool from the file $sample.
. tests/guest/samples/pool.bash

nvdimm --keep pvmem
chmod 666 /dev/pvmem0
pvmemctl check
pvmem check /dev/pvmem0:photos
same "large small" "$(pvmem ls /dev/pvmem0:photos | xargs)"
cmp <(large) <(pvmem get /dev/pvmem0:photos large)
same small "$(pvmem get /dev/pvmem0:photos small)"
same other "$(as_user 1000 pvmem get /dev/pvmem0:notes note)"
same "notes 1000:100 640" "$(pvmemctl regions /dev/pvmem0:notes | awk 'NR > 1 { print $1, $2, $3 }')"
contains "$(pvmemctl regions /dev/pvmem0:notes --json)" "\"quota\": $((32 << 20))"
status=$(pvmemctl status --json)
contains "$status" "\"persistent_limit\": $((100 << 20))"
contains "$status" "\"capacity_limit\": $((20 << 20))"
contains "$status" "\"storage_floor\": $((30 << 20))"
same "notes photos" "$(pvmemctl regions | awk 'NR > 1 { print $1 }' | xargs)"
[[ ${sample:?} != *pool-2.* ]] || contains "$(pvmemctl users --json)" "\"limit\": $((40 << 20))"
large | pvmem put /dev/pvmem0:photos new
pvmemctl check
