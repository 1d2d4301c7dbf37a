# shellcheck shell=bash
nvdimm module
refused "this computer has namespace0.0" pvmemctl format /dev/vda
refused "only root" as_user 1000 pvmemctl format namespace0.0
refused "pvmem.ko is not loaded, or" pvmem put /dev/pvmem0:photos name /dev/null
[[ ! -e /dev/pvmem0:photos ]]
for mistyped in /dev/pmem0:photos /dev/pvmen0:photos /dev/dax9.0; do
    refused "a reboot erases any file in /dev" pvmem put $mistyped name /dev/null
    [[ ! -e $mistyped ]]
done

nvdimm ext4
echo precious >/mnt/nvdimm/file
refused "it is mounted" pvmemctl format --force /dev/pmem0
umount /mnt/nvdimm
refused "holds data of the type ext4" pvmemctl format /dev/pmem0
refused "has /dev/pmem0 open" pvmemctl format --force namespace0.0 3</dev/pmem0
mount /dev/pmem0 /mnt/nvdimm
same precious "$(</mnt/nvdimm/file)"
umount /mnt/nvdimm
contains "$(pvmemctl format --force /dev/pmem0)" "/dev/pvmem0 is an empty pool"

echo precious | pvmem put /dev/pvmem0:photos name
refused "holds a pool" pvmemctl format /dev/pvmem0
echo namespace0.0 >/sys/bus/nd/drivers/pvmem/unbind
refused "holds a pool, which is now /dev/pvmem0" pvmemctl format namespace0.0
same precious "$(pvmem get /dev/pvmem0:photos name)"
pvmemctl format --force namespace0.0
refused "does not exist" pvmem ls /dev/pvmem0:photos

nvdimm devdax
pvmem put /dev/dax0.0 name /dev/null
refused "holds data" pvmemctl format /dev/dax0.0
same name "$(pvmem ls /dev/dax0.0)"
