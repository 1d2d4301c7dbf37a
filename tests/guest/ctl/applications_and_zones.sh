# shellcheck shell=bash
pool=/dev/pvmem0
nvdimm pvmem --storage-floor 64M
chmod 666 $pool
refused "$pool:APP" pvmem ls $pool
pvmem put $pool:photos cat /bin/bash
contains "$(pvmem stat $pool:photos)" "medium           kernel"
echo mine | as_user 1000 pvmem put $pool:notes first

pvmemctl zones --capacity-limit 128M --persistent-limit 100%
same "$(</sys/class/misc/pvmem0/pool/size)" "$(</sys/class/misc/pvmem0/pool/persistent_limit)"
pvmemctl zones --persistent-limit none
refused "10 has no unit" pvmemctl zones --persistent-limit 10
status=$(pvmemctl status)
contains "$status" "P...."
contains "$status" "floor 64.0 MiB"
contains "$status" "limit 128.0 MiB"
status=$(pvmemctl status --json)
contains "$status" '"capacity_limit": 134217728'
contains "$status" "\"persistent\": $(</sys/class/misc/pvmem0/pool/persistent),"
refused "more than the pool's" pvmemctl zones --storage-floor 1T
refused "only root" as_user 1000 pvmemctl zones --storage-floor 0

# A cgroup's limit on devices stops even root, and the error says so.
devices=$(mktemp -d)
mount -t cgroup -o devices none "$devices"
mkdir "$devices/closed"
echo "c $(stat -c %Hr:%Lr $pool) rw" >"$devices/closed/devices.deny"
without_the_device() (
    echo $BASHPID >"$devices/closed/cgroup.procs"
    exec "$@"
)
refused "DeviceAllow=$pool" without_the_device pvmemctl status
refused "DeviceAllow=$pool" without_the_device pvmem ls $pool:photos
rmdir "$devices/closed"
umount "$devices"

# Another user sees and does nothing, until the mode allows it.
same "notes 1000:1000 600" "$(as_user 1000 pvmemctl regions | awk 'NR > 1 { print $1, $2, $3 }')"
refused "Permission denied" as_user 1000 pvmem ls $pool:photos
refused "no application" as_user 1000 pvmemctl delete $pool:photos
pvmemctl access $pool:photos --mode 644
same cat "$(as_user 1000 pvmem ls $pool:photos)"
refused "cannot delete" as_user 1000 pvmemctl delete $pool:photos
pvmemctl access $pool:notes --quota 1M
refused "quota" as_user 1000 pvmem put $pool:notes large /bin/bash
contains "$(pvmemctl regions $pool:notes --json)" '"quota": 1048576'

# Names do for users and groups, and an owner can choose among their own groups.
pvmemctl access $pool:photos --owner nobody:users
contains "$(pvmemctl regions $pool:photos)" " 65534:100 "
setpriv --reuid 65534 --regid 65534 --clear-groups "$TMPDIR/bin/pvmemctl" access $pool:photos --owner :nogroup
contains "$(pvmemctl regions $pool:photos)" " 65534:65534 "
refused "needs root" as_user 65534 pvmemctl access $pool:photos --owner :root

# A user's limit covers every application of theirs.
pvmemctl limit --user nobody --to 2M
refused "quota" as_user 65534 pvmem put $pool:more large /bin/bash
same "nobody 2.0 MiB" "$(pvmemctl users | awk '/^nobody/ { print $1, $(NF - 1), $NF }')"
pvmemctl delete $pool:more

# A backup moves between media.
pvmem backup $pool:photos "$TMPDIR/photos.pvm"
pvmem backup "$TMPDIR/photos.pvm" $pool:copy
pvmem get $pool:copy cat | cmp - /bin/bash

# One writer at a time, and nothing that is open is deleted or formatted by accident.
mkfifo "$TMPDIR/pipe"
pvmem put $pool:copy slow <"$TMPDIR/pipe" &
exec 3>"$TMPDIR/pipe"
head -c 4M /dev/zero >&3
refused "is in use by process $!" pvmem rm $pool:copy cat --wait 0
refused "is in use" pvmemctl delete $pool:copy
refused "is in use" pvmemctl format --force $pool
exec 3>&-
wait $!
pvmemctl delete $pool:copy --vmaid 0
refused "does not exist" pvmem ls $pool:copy
contains "$(pvmemctl check)" "applications 3, regions 2; every page is accounted for"
