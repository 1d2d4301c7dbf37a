//! Compiles the sides that are written in C.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=c");
    let x86 = env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "x86_64");
    let mut build = cc::Build::new();
    build.opt_level(2).flags(["-Wall", "-Wextra", "-Werror"]);
    build.flag(if x86 { "-msse4.2" } else { "-march=armv8-a+crc" });

    let sources = ["floor", "obj_btree", "obj_hash", "obj_links", "obj_pool", "obj_update"];
    build.files(sources.map(|name| format!("c/{name}.c"))).compile("sides");
    println!("cargo::rustc-link-lib=pmemobj");
    println!("cargo::rustc-link-lib=pmem");
}
