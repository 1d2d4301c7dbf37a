# shellcheck shell=bash
# The steps of `cargo xtask deb-test`, in their order. They run beside the packages.

store=/dev/pvmem0:kept
packages=(pvmem pvmem-dkms libpvmem0 libpvmem-capacity0 libpvmem-dev)
export DEBIAN_FRONTEND=noninteractive
set -E
trap 'echo "steps.bash:$LINENO: failed: $BASH_COMMAND" >&2' ERR

contents() {
    seq 500000
}

is_built_for() {
    contains "$(dkms status -m pvmem -k "$1")" ": installed"
}

daemon_lends() {
    for _ in {1..120}; do
        if (($(</sys/class/misc/pvmem0/pool/lent) > 0)); then break; fi
        sleep 0.5
    done
    journalctl --no-pager --quiet --boot --unit pvmemd
    same active "$(systemctl is-active pvmemd)"
    (($(</sys/class/misc/pvmem0/pool/lent) > 0)) || fail "the daemon has lent nothing"
}

install() {
    apt-get --yes --quiet --no-install-recommends install ./*.deb
    is_built_for "$(uname -r)"
    same "disabled inactive" "$(systemctl is-enabled pvmemd || true) $(systemctl is-active pvmemd || true)"

    # The kernel's headers have brought a compiler.
    local flags compilers=(/usr/bin/gcc-[0-9]*)
    read -ra flags <<<"$(pkgconf --cflags --libs pvmem pvmem-capacity)"
    "${compilers[0]}" -x c -o /root/linked - "${flags[@]}" <<'END'
#include <linux/pvmem_ioctl.h>
#include <pvmem-capacity.h>
#include <pvmem.h>
int main(void) { return !pvmem_version(); }
END
    /root/linked
}

store() {
    udevadm wait --timeout 120 --settle /dev/pmem0
    pvmemctl format namespace0.0
    udevadm settle
    same "pvmem 660" "$(stat -c '%G %a' /dev/pvmem0)"
    contents | pvmem put $store numbers
    systemctl enable --now pvmemd
    daemon_lends
}

# A kernel that the module does not build for must fail its installation.
fail_aloud() {
    local headers=/lib/modules/99.0.0/build
    mkdir -p $headers/include
    # shellcheck disable=SC2016 # It is for make.
    echo '$(error these headers build nothing)' >$headers/Makefile
    refused "pvmem" /etc/kernel/header_postinst.d/dkms 99.0.0
    rm -r /lib/modules/99.0.0
}

upgrade() {
    same "" "$(dkms status -m pvmem -k "$(</root/new-kernel)" | grep ': installed' || true)"
    dpkg --install /root/linux-headers-*.deb
    is_built_for "$(</root/new-kernel)"
}

find_the_store() {
    pvmem check $store
    pvmem get $store numbers | cmp - <(contents)
}

find_all_running() {
    same "$(</root/new-kernel)" "$(uname -r)"
    udevadm wait --timeout 120 /dev/pvmem0
    find_the_store
    daemon_lends
}

remove() {
    apt-get --yes --quiet purge "${packages[@]}"
    same "" "$(dkms status)$(find /lib/modules /usr/src /usr/bin -name 'pvmem*')"
    same "" "$(grep -lx pvmemctl /proc/[0-9]*/comm 2>/dev/null || true)"
}
