# shellcheck shell=bash
# What a sample pool holds. The committed samples were filled by this, so it must not change.

large() {
    head -c 5M < <(yes "a line of a large object")
}

fill_pool() {
    large | pvmem put /dev/pvmem0:photos deleted
    large | pvmem put /dev/pvmem0:photos large
    echo small | pvmem put /dev/pvmem0:photos small
    pvmem rm /dev/pvmem0:photos deleted
    echo other | pvmem put /dev/pvmem0:notes note
    pvmemctl access /dev/pvmem0:notes --mode 640 --owner 1000:100 --quota 32M
    pvmemctl zones --persistent-limit 100M --capacity-limit 20M --storage-floor 30M
}

# Resets the machine while a deleted application is still being written to.
crash_pool() {
    mkfifo /run/pipe
    pvmem put /dev/pvmem0:doomed object </run/pipe &
    exec 3>/run/pipe
    head -c 4M < <(yes "a line that is left behind") >&3
    pvmemctl delete --force /dev/pvmem0:doomed
    echo b >/proc/sysrq-trigger
}
