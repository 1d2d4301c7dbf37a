//! The subcommands, one a module. Each has an `Args`, whose doc comment is its help and its man
//! page, and a `run`.

mod check;
mod export;
mod get;
mod import;
mod ls;
mod mv;
mod put;
mod rm;
mod stat;

/// In the order in which `--help` lists them.
#[derive(clap::Subcommand)]
pub enum Command {
    Put(put::Args),
    Get(get::Args),
    Ls(ls::Args),
    Rm(rm::Args),
    Mv(mv::Args),
    Import(import::Args),
    Export(export::Args),
    Stat(stat::Args),
    Check(check::Args),
}

impl Command {
    /// Does what the command line asked.
    pub fn run(&self) -> pvmem::Result<()> {
        match self {
            Self::Put(args) => put::run(args),
            Self::Get(args) => get::run(args),
            Self::Ls(args) => ls::run(args),
            Self::Rm(args) => rm::run(args),
            Self::Mv(args) => mv::run(args),
            Self::Import(args) => import::run(args),
            Self::Export(args) => export::run(args),
            Self::Stat(args) => stat::run(args),
            Self::Check(args) => check::run(args),
        }
    }
}
