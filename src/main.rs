//! The `autocode` command.

fn main() -> std::process::ExitCode {
    autocode::main()
}
