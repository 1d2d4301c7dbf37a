# shellcheck shell=bash source-path=SCRIPTDIR
#: build tests/guest/capacity/build
#: nvdimm 384
#: timeout 900
. tests/guest/capacity/common.bash

every_policy() {
    programs --nvm "$1" --policy nvmrevert
    programs --nvm "$1" --policy nvmrevert --dram-budget 2M
    programs --nvm "$1" --policy nvmpreferred
    programs --nvm "$1" --policy nvmbind
    PVMEM_NVM=$1 npmalloc any small
}

on_files() {
    every_policy "$1"
    pvmemctl run --nvm "$1" --policy nvmbind -- unmodified any race moment idle
    refused "NVM is exhausted" pvmemctl run --nvm "$1" --policy nvmbind -- fill 400
}

kmem_on
NVM_NODE=1 every_policy node:1
pvmemctl run --nvm node:1 --policy nvmrevert --dram-budget 0 -- env NVM_NODE=1 unmodified idle
kmem_off
for system in ext4 xfs; do
    nvdimm $system
    on_files /mnt/nvdimm
    same "" "$(find /mnt/nvdimm -type f)"
done
nvdimm pvmem
on_files /dev/pvmem0
same 0 "$(pool capacity)"
