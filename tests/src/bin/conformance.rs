//! Runs OpenJDK's plain `main` tests on rjava: `conformance OPENJDK_SOURCE WORK_FOLDER [FILTER...]`.
//!
//! A test counts if it needs no test library, no internal module and no VM flag, and passes on
//! HotSpot. The work folder keeps the classes and HotSpot's results between runs, and gets each
//! failure's output.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rayon::prelude::*;
use rjvm_tests::{Output, compile, files, hotspot, jdk, measure, program, source};

const SUITES: [&str; 4] = ["jdk/java/lang", "jdk/java/util", "hotspot/jtreg/runtime", "hotspot/jtreg/compiler"];
/// Tests of security and of crashing, by their paths; and tests that may use the network, by their text.
const EXCLUDED_PATHS: [&str; 4] = ["security", "crash", "fuzz", "errorhandling"];
const EXCLUDED_WORDS: [&str; 3] = ["Socket", "InetAddress", "openConnection"];
const HARMLESS_TAGS: [&str; 6] = ["test", "bug", "summary", "author", "key", "comment"];
const PASSED: i32 = 95;

struct Test {
    name: String,
    file: PathBuf,
    work: PathBuf,
    /// For each `@run`: the options, and then the class and its arguments.
    runs: Vec<(Vec<String>, Vec<String>)>,
}

fn plain_runs(text: &str, class: &str) -> Option<Vec<(Vec<String>, Vec<String>)>> {
    let header = text[text.find("@test")?..].split("*/").next()?;
    let mut runs = Vec::new();
    for tag in header.split('@').skip(1) {
        let mut words = tag.split_whitespace().filter(|&word| word != "*").map(str::to_owned).peekable();
        match words.next()?.as_str() {
            "run"
                if words.next().is_some_and(|action| {
                    action.starts_with("main")
                        && !["manual", "policy", "fail", "native"].iter().any(|mode| action.contains(mode))
                }) =>
            {
                let options: Vec<_> = std::iter::from_fn(|| words.next_if(|word| word.starts_with('-'))).collect();
                let is_plain = |option: &String| {
                    ["-D", "-ea", "-esa", "-Xmx", "-Xms", "-Xss"].iter().any(|prefix| option.starts_with(prefix))
                };
                options.iter().all(is_plain).then(|| runs.push((options, words.collect())))?;
            }
            name if HARMLESS_TAGS.contains(&name) => {}
            _ => return None,
        }
    }
    if runs.is_empty() {
        runs.push((Vec::new(), vec![class.to_owned()]));
    }
    (text.contains(" main(") && !EXCLUDED_WORDS.iter().any(|word| text.contains(word))).then_some(runs)
}

impl Test {
    /// The output of the first run that fails.
    fn run(&self, home: &Path, runner: &Path, limit: Duration) -> Result<(), Output> {
        let (classes, scratch) = (self.work.join("classes"), self.work.join("scratch"));
        let sources = self.file.parent().unwrap_or(&self.file);
        self.runs.iter().try_for_each(|(options, arguments)| {
            _ = fs::remove_dir_all(&scratch);
            fs::create_dir_all(&scratch).expect("a scratch folder");
            let mut java = Command::new(home.join("bin/java"));
            let properties =
                [("test.src", sources), ("test.classes", &classes), ("test.class.path", &classes), ("test.jdk", home)];
            java.args(properties.map(|(key, path)| format!("-D{key}={}", path.display())));
            java.env("JAVA_HOME", home)
                .env("CLASSPATH", std::env::join_paths([&classes, sources, runner]).expect("a class path"));
            let (output, _) =
                measure(java.arg("-ea").args(options).arg("RunMain").args(arguments).current_dir(&scratch), limit);
            _ = fs::remove_dir_all(&scratch);
            if output.status == Some(PASSED) { Ok(()) } else { Err(output) }
        })
    }

    fn passes_on_hotspot(&self, runner: &Path) -> bool {
        let record = self.work.join("hotspot");
        let verdict = fs::read_to_string(&record)
            .unwrap_or_else(|_| self.run(&jdk(), runner, Duration::from_secs(30)).is_ok().to_string());
        fs::write(record, &verdict).expect("the record");
        verdict == "true"
    }
}

/// A JDK folder whose `bin/java` is rjava, so that child processes run on it too.
fn rjava_jdk(home: &Path) -> std::io::Result<()> {
    _ = fs::remove_dir_all(home);
    fs::create_dir_all(home.join("bin"))?;
    fs::copy(program("rjava"), home.join("bin/java"))?;
    let others = jdk().read_dir()?.flatten().filter(|entry| entry.file_name() != "bin");
    others.into_iter().try_for_each(|entry| std::os::unix::fs::symlink(entry.path(), home.join(entry.file_name())))
}

fn compile_new(tests: &[Test], work: &Path, runner: &Path) {
    let line = |test: &Test| {
        let (classes, sources) = (test.work.join("classes"), test.file.parent().unwrap_or(work));
        fs::create_dir_all(&classes).expect("a folder for classes");
        format!(
            "-nowarn\t-proc:none\t-d\t{}\t-sourcepath\t{}\t{}\n",
            classes.display(),
            sources.display(),
            test.file.display()
        )
    };
    let list = work.join("to-compile");
    fs::write(&list, tests.iter().filter(|test| !test.work.exists()).map(line).collect::<String>()).expect("the list");
    measure(hotspot().arg("-cp").arg(runner).arg("CompileAll").arg(list), Duration::from_secs(3600)).0.expect_success();
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [checkout, work, filters @ ..] = &arguments[..] else {
        eprintln!("usage: conformance OPENJDK_SOURCE WORK_FOLDER [FILTER...]");
        std::process::exit(2);
    };
    let [root, work] =
        [&Path::new(checkout).join("test"), Path::new(work)].map(|path| std::path::absolute(path).expect("a path"));
    let home = work.join("rjava-as-jdk");
    rjava_jdk(&home).expect("a JDK folder");
    let runner = compile("conformance", &files(&source("tests/conformance"), "java"), &[]);
    let read = |file: PathBuf| {
        let name = file.strip_prefix(&root).ok()?.with_extension("").to_str()?.to_owned();
        let is_chosen = filters.is_empty() || filters.iter().any(|filter| name.contains(filter));
        (is_chosen && !EXCLUDED_PATHS.iter().any(|word| name.to_lowercase().contains(word))).then_some(())?;
        let runs = plain_runs(&fs::read_to_string(&file).ok()?, file.file_stem()?.to_str()?)?;
        Some(Test { work: work.join(&name), name, file, runs })
    };
    let tests: Vec<_> = SUITES.iter().flat_map(|suite| files(&root.join(suite), "java")).filter_map(read).collect();
    compile_new(&tests, &work, &runner);

    let judge = |test: &Test| {
        let Err(output) = test.run(&home, &runner, Duration::from_secs(120)) else { return true };
        println!(
            "FAILED {} ({})",
            test.name,
            output.status.map_or("killed".into(), |status| format!("status {status}"))
        );
        fs::write(test.work.join("output"), output.stdout + &output.stderr).is_err_and(|error| panic!("{error}"))
    };
    let results: Vec<_> = tests.iter().par_bridge().filter(|test| test.passes_on_hotspot(&runner)).map(judge).collect();
    let passed = results.iter().filter(|&&passed| passed).count();
    let share = 100.0 * passed as f64 / results.len() as f64;
    println!(
        "{passed} of {} pass ({share:.1}%); {} more fail or take over 30 s on HotSpot",
        results.len(),
        tests.len() - results.len()
    );
}
