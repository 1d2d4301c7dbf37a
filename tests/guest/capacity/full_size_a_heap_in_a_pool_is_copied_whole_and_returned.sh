# shellcheck shell=bash source-path=SCRIPTDIR
#: build tests/guest/capacity/build
. tests/guest/capacity/common.bash

nvdimm pvmem
pvmemctl run --nvm /dev/pvmem0 --policy nvmbind -- unmodified moment idle
same 0 "$(pool capacity)"
