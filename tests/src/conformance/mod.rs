//! Running OpenJDK's tests on rjava.
//!
//! jtreg itself asks the VM under test for its properties through WhiteBox, and compiles each test in a JVM
//! of its own. So the tags are read here, and one warm javac compiles all the tests.

mod build;
mod description;
mod requirement;
mod run;

use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::files;
use description::{Description, Harness};
use run::{Outcome, Runner};

/// Each suite's root, with the folders of it that are run.
const SUITES: [(&str, &[&str]); 2] = [
    ("hotspot/jtreg", &["compiler", "runtime", "gc"]),
    ("jdk", &["java/lang", "java/util", "java/io", "java/math", "java/text", "java/nio", "jdk/internal", "sun/misc"]),
];
/// The one folder whose shell scripts are run, since they build its agents.
const WITH_SCRIPTS: &str = "jdk/java/lang/instrument";
/// Tests of security and of crashing, by their paths.
const EXCLUDED_PATHS: [&str; 6] = ["security", "crash", "fuzz", "errorhandling", "cve", "exploit"];
/// Tests that may use the network, and those that look inside HotSpot, by their text.
const EXCLUDED_WORDS: [&str; 10] = [
    "Socket",
    "InetAddress",
    "openConnection",
    "DatagramChannel",
    "HttpServer",
    "NetworkInterface",
    "WhiteBox",
    "whitebox",
    "ir_framework",
    "CreateCoredumpOnCrash",
];

/// One test description in a file, which may have several.
struct Test {
    name: String,
    file: PathBuf,
    /// Where its classes and its records are kept.
    work: PathBuf,
    /// The folders that `@library` names.
    libraries: Vec<PathBuf>,
    description: Description,
}

impl Test {
    fn folder(&self) -> &Path {
        self.file.parent().expect("a file is in a folder")
    }

    fn classes(&self) -> PathBuf {
        self.work.join("classes")
    }
}

fn tests_in(file: &Path, suite: &Path, root: &Path, work: &Path) -> Vec<Test> {
    let name = file.strip_prefix(root).expect("a file of the checkout").with_extension("").display().to_string();
    let text = fs::read_to_string(file).unwrap_or_default();
    let has_excluded_path = EXCLUDED_PATHS.iter().any(|word| name.to_lowercase().contains(word));
    if has_excluded_path || EXCLUDED_WORDS.iter().any(|word| text.contains(word)) {
        return Vec::new();
    }
    let library = |path: &String| match path.strip_prefix('/') {
        Some(path) if path == "test" || path.starts_with("test/") => root.join("..").join(path),
        Some(path) => suite.join(path),
        None => file.with_file_name(path),
    };
    let file_name = file.file_name().unwrap_or_default().to_string_lossy();
    let text = if file_name.ends_with(".sh") { description::as_java_comments(&text) } else { text };
    let mut tests = Vec::new();
    for (index, header) in description::headers(&text).enumerate() {
        let Some(description) = Description::parse(header, &file_name) else { continue };
        if !name.starts_with(WITH_SCRIPTS) && description.runs.iter().any(|run| run.harness == Harness::Shell) {
            continue;
        }
        let name = if index == 0 { name.clone() } else { format!("{name}#{index}") };
        let libraries = description.libraries.iter().map(library).collect();
        tests.push(Test { work: work.join(&name), name, file: file.to_owned(), libraries, description });
    }
    tests
}

/// Runs the tests whose names contain one of `filters`, or all, and prints the failures and the count.
/// With `resumes`, a test that passed in the last run in `work` is not run again.
pub fn run_all(checkout: &Path, work: &Path, filters: &[String], resumes: bool) {
    let root = checkout.join("test");
    let mut tests = Vec::new();
    for (suite, folders) in SUITES {
        let suite = root.join(suite);
        let sources = |folder: &&str| ["java", "sh"].map(|extension| files(&suite.join(folder), extension)).concat();
        for file in folders.iter().flat_map(sources) {
            tests.extend(tests_in(&file, &suite, &root, work));
        }
    }
    tests.retain(|test| filters.is_empty() || filters.iter().any(|filter| test.name.contains(filter)));

    let class_path = build::support(&root, work);
    build::compile_new(&tests, work, &class_path);
    let runner = Runner::new(&root, work, class_path);
    let outcomes: Vec<_> = tests.iter().par_bridge().map(|test| runner.judge(test, resumes)).collect();

    let count = |wanted: Outcome| outcomes.iter().filter(|&&outcome| outcome == wanted).count();
    let (passed, counted) = (count(Outcome::Passed), count(Outcome::Passed) + count(Outcome::Failed));
    let share = 100.0 * passed as f64 / counted as f64;
    println!("{passed} of {counted} pass ({share:.1}%); {} more fail on HotSpot too", count(Outcome::LeftOut));
}
