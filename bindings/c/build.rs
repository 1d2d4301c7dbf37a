//! Names the shared library's ABI.

fn main() {
    let major = env!("CARGO_PKG_VERSION_MAJOR");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libpvmem.so.{major}");
    // Threads run the library's code as they exit, which can be after `dlclose`.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
