//! Runs OpenJDK's tests on rjava: `conformance OPENJDK_SOURCE WORK_FOLDER [--resume] [FILTER...]`.
//!
//! The work folder keeps the classes and HotSpot's results between runs, and gets each failure's output.

fn main() {
    let mut arguments: Vec<_> = std::env::args().skip(1).collect();
    let resumes = arguments.extract_if(.., |argument| argument == "--resume").count() > 0;
    let [checkout, work, filters @ ..] = &arguments[..] else {
        eprintln!("usage: conformance OPENJDK_SOURCE WORK_FOLDER [--resume] [FILTER...]");
        std::process::exit(2);
    };
    let [checkout, work] = [checkout, work].map(|path| std::path::absolute(path).expect("a path"));
    rjvm_tests::conformance::run_all(&checkout, &work, filters, resumes);
}
