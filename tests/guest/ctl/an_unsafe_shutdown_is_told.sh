# shellcheck shell=bash
pool=/dev/pvmem0 bus=/sys/bus/nd mock=/sys/module/mock_nvdimm/parameters

# The mock takes the firmware's place, and reports that the NVDIMM failed to save itself.
nvdimm pvmem
echo kept | pvmem put $pool:photos name
echo kept | pvmem put $pool:notes name
metadata=$(</sys/class/misc/pvmem0/pool/metadata)
range=("start=$(<$bus/devices/region0/resource)" "size=$(<$bus/devices/region0/size)")
nvdimm --keep none
firmware=$(readlink -e $bus/devices/ndbus0/../driver)
echo ACPI0012:00 >"$firmware/unbind"
insmod "${PVMEM_KO%/*}/tests/mock_nvdimm/mock_nvdimm.ko" "${range[@]}" save_failed=1
nvdimm --keep pvmem

contains "$(dmesg)" "the last shutdown was unsafe"
contains "$(pvmemctl status)" "suspect after an unsafe shutdown: 2"

# A store checks itself. A reader cannot record that, and the first writer does.
for command in "get $pool:notes name" "rm $pool:notes name"; do
    # shellcheck disable=SC2086
    contains "$(pvmem $command 2>&1)" "unsafe shutdown"
done
same "" "$(pvmem ls $pool:notes 2>&1)"
pvmemctl delete $pool:notes
contains "$(pvmemctl regions)" suspect
refused "region 0 of $pool:photos is suspect" pvmemctl check
pvmemctl trust $pool:photos --vmaid 0
contains "$(pvmemctl check)" "is sound"

# The store lies somewhere in the pool's first 4 MiB.
echo "$metadata $((4 << 20))" >$mock/bad
refused "has lost the pages at these offsets to bad media: 0, 4096," pvmemctl check
refused "pages to bad media" pvmem get $pool:photos name
refused "is not a pVM store" pvmem salvage $pool:photos "$TMPDIR/salvaged"
pvmemctl delete $pool:photos
contains "$(pvmemctl status)" "R retired        4.0 MiB"

nvdimm --keep none
rmmod mock_nvdimm
echo ACPI0012:00 >"$firmware/bind"
nvdimm none
