//! The subcommands, one a module. Each has an `Args`, whose doc comment is its help and its man
//! page, and a `run`.

mod access;
mod check;
mod daemon;
mod delete;
mod format;
mod host;
mod limit;
mod regions;
mod rescue;
mod run;
mod status;
mod swap;
mod take_back;
mod tier;
mod trust;
mod users;
mod zones;

/// In the order in which `--help` lists them.
#[derive(clap::Subcommand)]
pub enum Command {
    Format(format::Args),
    Status(status::Args),
    Zones(zones::Args),
    Regions(regions::Args),
    Access(access::Args),
    Users(users::Args),
    Limit(limit::Args),
    Delete(delete::Args),
    Check(check::Args),
    Trust(trust::Args),
    Rescue(rescue::Args),
    Run(run::Args),
    Swap(swap::Args),
    Tier(tier::Args),
    Daemon(daemon::Args),
    TakeBack(take_back::Args),
    Host(host::Args),
}

impl Command {
    /// Does what the command line asked.
    pub fn run(&self) -> anyhow::Result<()> {
        match self {
            Self::Format(args) => format::run(args),
            Self::Status(args) => status::run(args),
            Self::Zones(args) => zones::run(args),
            Self::Regions(args) => regions::run(args),
            Self::Access(args) => access::run(args),
            Self::Users(args) => users::run(args),
            Self::Limit(args) => limit::run(args),
            Self::Delete(args) => delete::run(args),
            Self::Check(args) => check::run(args),
            Self::Trust(args) => trust::run(args),
            Self::Rescue(args) => rescue::run(args),
            Self::Run(args) => run::run(args),
            Self::Swap(args) => swap::run(args),
            Self::Tier(args) => tier::run(args),
            Self::Daemon(args) => daemon::run(args),
            Self::TakeBack(args) => take_back::run(args),
            Self::Host(args) => host::run(args),
        }
    }
}
