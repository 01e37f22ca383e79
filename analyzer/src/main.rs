#[global_allocator]
static ALLOCATOR: rjvm_analyze::Allocator = rjvm_analyze::Allocator;

fn main() -> std::process::ExitCode {
    rjvm_analyze::cli::main()
}
