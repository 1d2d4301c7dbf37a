# shellcheck shell=bash source-path=SCRIPTDIR
#: build tests/guest/capacity/build
#: kernel 6.12 newest
. tests/guest/capacity/common.bash

nvdimm none
refused "found no NVM" pvmemctl run --policy nvmbind -- true
kmem_on
contains "$(pvmemctl run --policy nvmrevert -- fill 8)" "node0=8 node1=0"
contains "$(pvmemctl run --policy nvmpreferred -- fill 8)" "node0=0 node1=8"
contains "$(pvmemctl run --policy nvmbind -- fill 8)" "node0=0 node1=8"
[[ $(pvmemctl run --policy nvmrevert --dram-budget 8M -- fill 24) =~ node0=[4-7]\ node1=1[6-9] ]]
NVM_NODE=1 npmalloc any

# With one block of NVM left, nvmbind is refused or killed, and nvmpreferred goes on in DRAM.
blocks=(/sys/devices/system/node/node1/memory[0-9]*)
for block in "${blocks[@]:1}"; do echo offline >"$block/state"; done
NVM_NODE=1 npmalloc small
[[ $(pvmemctl run --policy nvmpreferred -- fill 140) =~ node0=[1-9].*node1=1[0-9][0-9] ]]
if pvmemctl run --policy nvmbind -- fill 140; then fail "nvmbind went on without NVM"; fi
kmem_off
