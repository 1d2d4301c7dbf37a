//! Tests of the `pvmem` command, through the real binary and on both media.

/// Makes two tests of each function that takes a `&Sandbox`: `NAME::file` and `NAME::direct`.
macro_rules! on_both_media {
    ($($(#[$attribute:meta])* $name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            $(#[$attribute])*
            fn file() {
                super::$name(&crate::support::Sandbox::new(pvmem::Medium::File));
            }

            #[test]
            $(#[$attribute])*
            fn direct() {
                super::$name(&crate::support::Sandbox::new(pvmem::Medium::Direct));
            }
        }
    )*};
}

mod archive;
mod bad_input;
mod care;
mod defaults;
mod dump;
mod export;
mod import;
mod lmdb;
mod manual;
mod objects;
mod pipes;
mod roots;
mod samples;
mod scale;
mod sharing;
mod support;
mod tables;
mod terminal;
mod trees;
