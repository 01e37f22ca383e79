//! Running one test, on rjava and on HotSpot.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::Test;
use super::description::{Harness, Run};
use crate::{Output, jdk, measure, program};

/// The status with which `RunMain` exits when all went well. A test that exits by itself has failed.
const PASSED: i32 = 95;
/// The processor seconds for one `@run`. A test that needs more on HotSpot is left out.
const SECONDS: u64 = 10;
/// rjava gets so many times as long for a test that HotSpot finishes.
const SLACK: u64 = 6;
/// A run may also wait, or share its processor.
const CLOCK_OVER_PROCESSOR: u64 = 6;

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Passed,
    Failed,
    /// It fails on HotSpot too.
    LeftOut,
}

pub struct Runner {
    root: PathBuf,
    /// A JDK folder whose `bin/java` is rjava, so that child processes run on it too.
    rjava: PathBuf,
    class_path: Vec<PathBuf>,
}

impl Runner {
    pub fn new(root: &Path, work: &Path, class_path: Vec<PathBuf>) -> Runner {
        let rjava = work.join("rjava-as-jdk");
        _ = fs::remove_dir_all(&rjava);
        crate::run(Command::new(program("rjava")).arg("--make-java-home").arg(&rjava)).expect_success();
        Runner { root: root.to_owned(), rjava, class_path }
    }

    /// HotSpot runs only what fails on rjava, which halves the time.
    pub(super) fn judge(&self, test: &Test, resumes: bool) -> Outcome {
        let (passed, record) = (test.work.join("passed"), test.work.join("output"));
        let on_hotspot = test.work.join("hotspot");
        if fs::read_to_string(&on_hotspot).is_ok_and(|verdict| verdict == "false") {
            return Outcome::LeftOut;
        }
        if resumes && passed.exists() {
            return Outcome::Passed;
        }
        _ = fs::remove_file(&passed);
        _ = fs::remove_file(&record);
        let mut result = self.run(test, &self.rjava, SECONDS);
        if let Err(output) = &result {
            if !on_hotspot.exists() {
                let result = self.run(test, &jdk(), SECONDS);
                fs::write(on_hotspot, result.is_ok().to_string()).expect("the record");
                if let Err(output) = result {
                    fs::write(test.work.join("hotspot-output"), output.stdout + &output.stderr).expect("the record");
                    return Outcome::LeftOut;
                }
            }
            if output.status.is_none() && !output.stderr.contains("fatal error") {
                result = self.run(test, &self.rjava, SLACK * SECONDS);
            }
        }
        let Err(output) = result else {
            fs::write(passed, "").expect("the record");
            return Outcome::Passed;
        };
        println!(
            "FAILED {} ({})",
            test.name,
            output.status.map_or("killed".into(), |status| format!("status {status}"))
        );
        fs::write(record, output.stdout + &output.stderr).expect("the record");
        Outcome::Failed
    }

    /// The output of the first run that fails.
    fn run(&self, test: &Test, home: &Path, seconds: u64) -> Result<(), Output> {
        let scratch = test.work.join("scratch");
        _ = fs::remove_dir_all(&scratch);
        fs::create_dir_all(&scratch).expect("a scratch folder");
        let result = test.description.runs.iter().try_for_each(|run| {
            let mut java = self.command(test, run, home, seconds);
            let (output, _) = measure(java.current_dir(&scratch), Duration::from_secs(CLOCK_OVER_PROCESSOR * seconds));
            let success = if run.harness == Harness::Shell { 0 } else { PASSED };
            if output.status == Some(success) { Ok(()) } else { Err(output) }
        });
        _ = fs::remove_dir_all(&scratch);
        result
    }

    fn command(&self, test: &Test, run: &Run, home: &Path, seconds: u64) -> Command {
        let joined = |paths: &[PathBuf]| std::env::join_paths(paths).expect("plain paths").display().to_string();
        let class_path = [&[test.classes(), test.folder().to_owned()], &*self.class_path].concat();
        let own_class_path = [test.classes(), self.class_path.last().expect("the test library").clone()];
        let suite = if test.name.starts_with("jdk/") { "jdk" } else { "hotspot/jtreg" };
        let properties = [
            ("test.src", test.folder().display().to_string()),
            ("test.file", test.file.display().to_string()),
            ("test.root", self.root.join(suite).display().to_string()),
            ("test.src.path", joined(&test.source_path())),
            ("test.classes", test.classes().display().to_string()),
            ("test.class.path", joined(&own_class_path)),
            ("test.jdk", home.display().to_string()),
            ("compile.jdk", jdk().display().to_string()),
            ("test.vm.opts", String::new()),
            ("test.java.opts", String::new()),
        ];
        let expand = |word: &String| {
            properties.iter().fold(word.clone(), |word, (key, value)| word.replace(&format!("${{{key}}}"), value))
        };

        let mut java = Command::new("prlimit");
        java.args([format!("--cpu={seconds}"), "--core=0".into()]).env("JAVA_HOME", home);
        if run.harness == Harness::Shell {
            java.env("TESTSRC", test.folder()).env("TESTCLASSES", test.classes());
            java.env("TESTJAVA", home).env("COMPILEJAVA", jdk()).env("FS", "/").env("PS", ":");
            java.arg("sh").arg(test.folder().join(&run.class)).args(run.arguments.iter().map(expand));
            return java;
        }
        java.arg(home.join("bin/java")).env("CLASSPATH", joined(&class_path));
        java.args(properties.iter().map(|(key, value)| format!("-D{key}={value}")));
        java.arg("-ea").args(test.description.module_options(false));
        java.args(test.description.uses_preview.then_some("--enable-preview"));
        java.args(run.options.iter().map(expand)).arg("RunMain");
        java.args(match run.harness {
            Harness::Main | Harness::Shell => None,
            Harness::TestNg => Some("RunMain$TestNg"),
            Harness::JUnit => Some("RunMain$JUnit"),
        });
        java.arg(&run.class).args(run.arguments.iter().map(expand));
        java
    }
}
