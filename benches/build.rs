//! Compiles the sides that are written in C.

use std::env;
use std::path::PathBuf;

const INCLUDE: &str = "../bindings/c/include";

fn main() {
    println!("cargo::rerun-if-changed=c");
    println!("cargo::rerun-if-changed={INCLUDE}");
    let x86 = env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "x86_64");
    let mut build = cc::Build::new();
    build.opt_level(2).flags(["-Wall", "-Wextra", "-Werror"]);
    build.flag(if x86 { "-msse4.2" } else { "-march=armv8-a+crc" });

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let mut shared = build.get_compiler().to_command();
    shared.args(["-shared", "-I", INCLUDE, "c/pvmem_update.c", "-o"]);
    let status = shared.arg(out.join("pvmem_update.so")).status().expect("a C compiler");
    assert!(status.success(), "cannot compile c/pvmem_update.c");

    let sources = ["floor", "obj_btree", "obj_hash", "obj_links", "obj_pool", "obj_update"];
    build.files(sources.map(|name| format!("c/{name}.c"))).compile("sides");
    println!("cargo::rustc-link-lib=pmemobj");
    println!("cargo::rustc-link-lib=pmem");
}
