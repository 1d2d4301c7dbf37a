//! The `pvmem` command.

fn main() -> std::process::ExitCode {
    pvmem_cli::main()
}
