//! Writes the man pages and shell completions of `pvmem` under the given `share` directory, and
//! prints their relative paths. `cargo xtask install` runs it. As an example, it keeps the
//! generators out of the command's own dependencies.

use std::path::PathBuf;
use std::{env, fs, io};

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/pvmem"),
    (Shell::Fish, "fish/vendor_completions.d/pvmem.fish"),
    (Shell::Zsh, "zsh/site-functions/_pvmem"),
];

fn main() -> io::Result<()> {
    let share = env::args_os().nth(1).ok_or_else(|| io::Error::other("usage: manuals DIR"))?;
    let write = |relative: &str, contents: Vec<u8>| {
        let path = PathBuf::from(&share).join(relative);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, contents).map(|()| println!("{relative}"))
    };

    let mut pvmem = pvmem_cli::Cli::command().disable_help_subcommand(true);
    pvmem.build();
    for command in pvmem.get_subcommands().chain([&pvmem]) {
        let man = Man::new(command.clone()).source(concat!("pVM ", env!("CARGO_PKG_VERSION")));
        let mut page = Vec::new();
        man.render(&mut page)?;
        write(&format!("man/man1/{}", man.get_filename()), page)?;
    }
    for (shell, path) in COMPLETIONS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut pvmem_cli::Cli::command(), "pvmem", &mut script);
        write(path, script)?;
    }
    Ok(())
}
