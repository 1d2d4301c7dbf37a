# shellcheck shell=bash
# Runs the store's own tests on the guest's NVDIMM. crates/pvmem/tests/common/place.rs directs them.

# suite PROGRAM ARGUMENT...: one of the programs that build.bash linked.
suite() {
    local said
    said=$("$TARGET/store-tests/$1" --test-threads=1 "${@:2}" 2>&1) || fail "$said"
    [[ $said != *" 0 passed"* ]] || fail "no test of $1 matches: ${*:2}"
}

# on STATE: points the tests at an empty NVDIMM in that state.
on() {
    nvdimm "$1"
    case $1 in
    pvmem) export PVMEM_TEST_MEDIUM=/dev/pvmem0 ;;
    ext4) export PVMEM_TEST_MEDIUM=/mnt/nvdimm ;;
    devdax) export PVMEM_TEST_MEDIUM=/dev/dax0.0 ;;
    esac
}

# Every test that can use the medium. The others need a file, or the simulator beneath the medium.
whole_suite() {
    local status=0
    (suite store --skip threads::commits_that_wait --skip threads::a_reader_sees) || status=1
    (PVMEM_KILLS=40 suite damage --skip _file_is_ --skip no_flip --skip readers::a_reader --skip reading::) ||
        status=1
    (suite typed --skip crashes:: --skip costs::) || status=1
    (suite crash kill_9_lose_no_commit_on_direct) || status=1
    return $status
}
