# shellcheck shell=bash
#: build bash tests/guest/store/build.bash
# shellcheck source=/dev/null
. tests/guest/store/suite.bash
for state in pvmem ext4 devdax; do
    on $state
    suite store history:: misuse:: threads::a_pin threads::pinned threads::reading --skip each_limit
    suite damage log::the_last_record_of_an_idle log::an_undo handles::closing_or
    PVMEM_KILLS=4 suite damage no_other_process_on_direct
    suite typed roots:: references::
done
