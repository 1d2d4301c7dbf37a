//! The subcommands, one a module. Each has an `Args`, whose doc comment is its help and its man
//! page, and a `run`.

mod backup;
mod check;
mod compact;
mod drop;
mod dump;
mod export;
mod get;
mod history;
mod import;
mod load;
mod ls;
mod mv;
mod protect;
mod put;
mod restore;
mod rm;
mod roots;
mod salvage;
mod show;
mod stat;
mod sweep;
mod tables;
mod upgrade;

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
    Tables(tables::Args),
    Drop(drop::Args),
    Dump(dump::Args),
    Load(load::Args),
    Roots(roots::Args),
    Show(show::Args),
    Stat(stat::Args),
    Check(check::Args),
    Backup(backup::Args),
    Salvage(salvage::Args),
    Compact(compact::Args),
    Sweep(sweep::Args),
    Upgrade(upgrade::Args),
    Protect(protect::Args),
    History(history::Args),
    Restore(restore::Args),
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
            Self::Tables(args) => tables::run(args),
            Self::Drop(args) => drop::run(args),
            Self::Dump(args) => dump::run(args),
            Self::Load(args) => load::run(args),
            Self::Roots(args) => roots::run(args),
            Self::Show(args) => show::run(args),
            Self::Stat(args) => stat::run(args),
            Self::Check(args) => check::run(args),
            Self::Backup(args) => backup::run(args),
            Self::Salvage(args) => salvage::run(args),
            Self::Compact(args) => compact::run(args),
            Self::Sweep(args) => sweep::run(args),
            Self::Upgrade(args) => upgrade::run(args),
            Self::Protect(args) => protect::run(args),
            Self::History(args) => history::run(args),
            Self::Restore(args) => restore::run(args),
        }
    }
}
