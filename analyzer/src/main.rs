fn main() -> std::process::ExitCode {
    rjvm_analyze::cli::main()
}
