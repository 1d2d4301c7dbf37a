//! Makes a private copy of the system's jemalloc.
//!
//! Distributions build jemalloc with no prefix, so linking it would replace a program's `malloc`,
//! or share thread caches with a program that already uses it. The copy has every symbol renamed.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "allocator")]
    jemalloc::link();
}

#[cfg(feature = "allocator")]
mod jemalloc {
    use std::collections::BTreeSet;
    use std::path::{Path, PathBuf};
    use std::process::Command;
    use std::{env, fs};

    use elf::endian::AnyEndian;
    use elf::{ElfBytes, abi};

    const SHIM: &str = "src/heap/shim.c";
    const STATE: &str = "pvmem_je_state";

    pub fn link() {
        println!("cargo::rerun-if-env-changed=PVMEM_JEMALLOC");
        let archive = env::var("PVMEM_JEMALLOC")
            .unwrap_or_else(|_| ask_compiler("-print-file-name=libjemalloc_pic.a"));
        assert!(
            Path::new(&archive).exists(),
            "cannot find {archive}\n\
             help: install libjemalloc-dev 5.3 or later, or set PVMEM_JEMALLOC to that archive"
        );
        println!("cargo::rerun-if-changed={archive}");

        let tool = |name| Command::new(ask_compiler(&format!("-print-prog-name={name}")));
        let listing = ["--defined-only", "--extern-only", "--format=just-symbols"];
        let defined = output(tool("nm").args(listing).arg(&archive));
        assert!(
            defined.lines().any(|name| name.ends_with("arena_config_default")),
            "{archive} is older than jemalloc 5.3, whose arenas can keep their metadata in DRAM"
        );
        // `heap/fork.rs` and `heap/tls.rs` stand in for these two.
        let names: BTreeSet<_> =
            defined.lines().chain(["pthread_atfork", "pthread_key_create"]).collect();
        let rename = |name: &&str| match name.ends_with("tsd_tls") {
            true => format!("{name} {STATE}\n"),
            false => format!("{name} pvmem_je_{name}\n"),
        };

        let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
        let [renames, renamed, whole] = ["renames", "renamed.a", "whole.o"].map(|it| out.join(it));
        fs::write(&renames, names.iter().map(rename).collect::<String>())
            .expect("OUT_DIR is writable");
        output(
            tool("objcopy")
                .args(["--strip-debug", "--redefine-syms"])
                .arg(renames)
                .arg(&archive)
                .arg(&renamed),
        );
        println!("cargo::rerun-if-changed={SHIM}");
        let shim = cc::Build::new().file(SHIM).pic(true).compile_intermediates();
        output(
            tool("ld")
                .args(["-r", "--undefined=pvmem_je_malloc", "-o"])
                .arg(&whole)
                .args(shim)
                .arg(renamed),
        );
        let mut object = fs::read(&whole).expect("ld made it");
        redirect_state(&mut object).expect("ld made an object with the shim's symbols");
        fs::write(&whole, object).expect("OUT_DIR is writable");
        cc::Build::new().object(whole).compile("pvmem_jemalloc");
        println!("cargo::rustc-link-lib=numa");
    }

    /// Where jemalloc loads the distance of its thread-local state from the loader's table, has it
    /// load the shim's variable. The instructions stay as they are. `heap/tls.rs` says why.
    fn redirect_state(object: &mut [u8]) -> Option<()> {
        let original = object.to_vec();
        let file = ElfBytes::<AnyEndian>::minimal_parse(&original).ok()?;
        if file.ehdr.e_machine != abi::EM_X86_64 {
            return Some(());
        }
        let (symbols, names) = file.symbol_table().ok()??;
        let index = |name: &str| {
            symbols.iter().position(|it| names.get(it.st_name as usize).is_ok_and(|it| it == name))
        };
        let (state, offset) = (index(STATE)?, index(&format!("{STATE}_offset"))?);
        let instead = (offset as u64) << 32 | u64::from(abi::R_X86_64_PC32);
        for section in file.section_headers()?.iter().filter(|it| it.sh_type == abi::SHT_RELA) {
            let starts = (section.sh_offset as usize..).step_by(section.sh_entsize as usize);
            for (start, entry) in starts.zip(file.section_data_as_relas(&section).ok()?) {
                if entry.r_type == abi::R_X86_64_GOTTPOFF && entry.r_sym as usize == state {
                    // Its second word holds its symbol and its type.
                    object[start + 8..][..8].copy_from_slice(&instead.to_le_bytes());
                }
            }
        }
        Some(())
    }

    fn ask_compiler(question: &str) -> String {
        output(cc::Build::new().get_compiler().to_command().arg(question))
    }

    fn output(command: &mut Command) -> String {
        let done = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        assert!(done.status.success(), "{command:?}: {}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8_lossy(&done.stdout).trim().into()
    }
}
