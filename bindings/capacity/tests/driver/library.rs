//! libpvmem-capacity.

use crate::{compile, said};

const LINK: &str = "$(pkg-config --cflags --libs pvmem-capacity)";

#[test]
fn the_c_calls_pass_alone_beside_the_systems_jemalloc_and_under_the_preloaded_allocator() {
    let program = compile("tests/c/npmalloc.c", "npmalloc", LINK);
    let preloaded = "PVMEM_DRAM_BUDGET=1G LD_PRELOAD=$PREFIX/lib/pvmem/libpvmem_preload.so";
    for (before, groups, count) in [
        ("", "any file fork", 13),
        ("LD_PRELOAD=libjemalloc.so.2", "any", 7),
        (preloaded, "fork", 2),
    ] {
        let passed = said(&format!("PVMEM_NVM=$NVM {before} '{}' {groups}", program.display()));
        assert_eq!(passed.lines().count(), count, "{passed}");
    }
}

#[test]
fn the_c_calls_pass_in_a_library_that_is_opened_later() {
    let tests = compile("tests/c/npmalloc.c", "npmalloc.so", &format!("-shared -fPIC {LINK}"));
    let python = "import ctypes, sys
words = [word.encode() for word in sys.argv[1:]]
sys.exit(ctypes.CDLL(sys.argv[1]).main(len(words), (ctypes.c_char_p * 9)(*words)))";
    let run = format!("/usr/bin/python3 -c '{python}' '{}' any file fork", tests.display());
    assert_eq!(said(&format!("PVMEM_NVM=$NVM {run}")).lines().count(), 13);
}

#[test]
fn a_fork_handler_from_before_the_library_was_opened_cannot_change_the_parents_heap() {
    let program = compile("tests/c/early_handler.c", "early_handler", "");
    said(&format!("PVMEM_NVM=$NVM '{}' $PREFIX/lib/libpvmem-capacity.so", program.display()));
}

#[test]
fn an_allocation_with_a_wrong_setting_fails_and_says_why_once() {
    let source = "-x c - <<<'#include <errno.h>\n#include <pvmem-capacity.h>\n\
                  int main(void) { return npmalloc(1) || npmalloc(1) || errno != ENODEV; }'";
    let program = compile(source, "unset", LINK);
    for (setting, cause) in [
        ("PVMEM_POLICY=bind", "pvmem: PVMEM_POLICY: `bind` is not a policy"),
        ("PVMEM_DRAM_BUDGET=lots", "pvmem: PVMEM_DRAM_BUDGET: `lots` is not a size"),
        ("PVMEM_NVM=node:999", "pvmem: PVMEM_NVM: node 999 has no memory"),
    ] {
        let error = said(&format!("{setting} '{}' 2>&1", program.display()));
        assert!(error.starts_with(cause) && error.lines().count() == 1, "{error}");
    }
}

#[test]
fn the_library_exports_exactly_what_the_header_and_the_man_page_declare() {
    let calls = |command: &str| said(&format!(r"{command} | grep -oP '\w+(?=\()' | sort -u"));
    let exports = calls("nm -D --defined-only -j $PREFIX/lib/libpvmem-capacity.so | sed 's/$/(/'");
    assert_eq!(exports, calls("grep -P '^\\w.*;' include/pvmem-capacity.h"));
    assert_eq!(exports, calls("grep '^.BI' $PREFIX/share/man/man3/npfree.3"));
    assert_eq!(said("groff -man -ww -z man/npmalloc.3 2>&1"), "");
}

#[test]
fn the_store_and_the_commands_need_neither_jemalloc_nor_libnuma() {
    for file in ["bin/pvmem", "bin/pvmemctl", "lib/libpvmem.so"] {
        let symbols = said(&format!("ldd $PREFIX/{file}; nm $PREFIX/{file}"));
        assert!(!symbols.contains("libnuma") && !symbols.contains("mallctl"), "{file}");
    }
}
