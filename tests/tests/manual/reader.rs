//! Someone who follows one page from top to bottom, in a folder of their own.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use rjvm_tests::{compile, files, hotspot, jdk, libraries, program, rjava, run, source};
use tempfile::TempDir;

/// A line that ends with this comment and a number must have that status. Any other must succeed.
const STATUS_COMMENT: &str = "# exits with status ";

/// What the words in capitals stand for. `PID` and `FILE` are made when they are needed.
const PLACEHOLDERS: [(&str, &str); 8] = [
    ("DUMP", "app.hprof"),
    ("OLD", "app.hprof"),
    ("NEW", "app.hprof"),
    ("ID", "1"),
    ("CLASS", "java.lang.Thread"),
    ("QUERY", "'SELECT count(*) FROM objects'"),
    ("SHELL", "zsh"),
    ("FOLDER", "folder"),
];

pub struct Reader {
    folder: TempDir,
    runs_on_rjava: bool,
    /// The sample `OrderBook`, which is the process `PID`.
    service: Option<Child>,
    files_named: usize,
}

impl Reader {
    pub fn of(page: &str) -> Reader {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        for part in ["analyzer", "samples", "scripts", "vm"] {
            symlink(source(part), folder.path().join(part)).unwrap();
        }
        fs::create_dir(folder.path().join("target")).unwrap();
        symlink(built_programs(), folder.path().join("target/release")).unwrap();
        for file in evidence().read_dir().unwrap() {
            let file = file.unwrap();
            symlink(file.path(), folder.path().join(file.file_name())).unwrap();
        }
        match page {
            "README.md" | "rjava.md" => write_app_jar(folder.path(), "SessionLeak", &samples()),
            "ci.md" => write_app_jar(folder.path(), "OrderBook", &samples()),
            "native-memory.md" => write_app_jar(folder.path(), "RocksLeak", &native_samples()),
            _ => {}
        }
        let runs_on_rjava = ["native-memory.md", "rjava.md"].contains(&page);
        Reader { folder, runs_on_rjava, service: None, files_named: 0 }
    }

    /// Returns all that the commands printed, as the error if one of them had the wrong status.
    pub fn run(&mut self, commands: &str) -> Result<String, String> {
        let mut script = include_str!("../../fixtures/manual/stand-ins.sh").to_owned();
        for line in commands.lines() {
            let line = self.fill_in(line);
            match line.split_once(STATUS_COMMENT) {
                Some((command, status)) => {
                    script += &format!("{command} && status=0 || status=$?\ntest $status = {status}\n");
                }
                None => script += &format!("{line}\n"),
            }
        }
        let mut path = vec![built_programs(), jdk().join("bin")];
        path.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap()));
        let mut bash = Command::new("bash");
        bash.args(["-c", &script]).current_dir(&self.folder).env("PATH", std::env::join_paths(path).unwrap());
        bash.env("HOME", self.folder.path()).env_remove("XDG_CACHE_HOME").env_remove("CARGO_TARGET_DIR");
        let output = run(&mut bash);
        if output.status == Some(0) {
            Ok(output.stdout)
        } else {
            Err(format!("status {:?}\n{}{}", output.status, output.stdout, output.stderr))
        }
    }

    /// Replaces the lines marked `-` with those marked `+`, in the Java file that the reader has copied.
    pub fn edit(&self, diff: &str) {
        let marked = |mark| diff.lines().filter_map(|line| line.strip_prefix(mark)).collect::<Vec<_>>().join("\n");
        let file = &files(self.folder.path(), "java")[0];
        let code = fs::read_to_string(file).unwrap();
        assert!(code.contains(&marked('-')), "{} lacks the lines of\n{diff}", file.display());
        fs::write(file, code.replace(&marked('-'), &marked('+'))).unwrap();
    }

    fn fill_in(&mut self, line: &str) -> String {
        let mut filled = String::new();
        for piece in line.split_inclusive([' ', '/']) {
            let word = piece.trim_end_matches([' ', '/']);
            let value = match word {
                "PID" => self.service().to_string(),
                "FILE" => self.new_file(),
                _ => PLACEHOLDERS.iter().find(|(name, _)| *name == word).map_or(word, |(_, value)| value).to_owned(),
            };
            filled += &piece.replacen(word, &value, 1);
        }
        filled
    }

    fn new_file(&mut self) -> String {
        self.files_named += 1;
        format!("file-{}", self.files_named)
    }

    fn service(&mut self) -> u32 {
        let start = || {
            let mut java = if self.runs_on_rjava { rjava() } else { hotspot() };
            if !self.runs_on_rjava {
                java.arg("-XX:NativeMemoryTracking=summary");
            }
            java.args(["-Xmx512m", "-cp", &samples(), "OrderBook"]).current_dir(&self.folder);
            let mut service = java.stdout(Stdio::piped()).spawn().unwrap();
            let first_line = BufReader::new(service.stdout.as_mut().unwrap()).lines().next();
            assert_eq!(first_line.unwrap().unwrap(), "Taking orders");
            service
        };
        self.service.get_or_insert_with(start).id()
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let Some(service) = &mut self.service {
            // Asked to end, a JVM removes its socket and its counters.
            run(Command::new("bash").args(["-c", &format!("kill {}", service.id())]));
            _ = service.wait();
        }
    }
}

fn built_programs() -> PathBuf {
    program("rjvm-analyze").parent().unwrap().to_owned()
}

fn samples() -> String {
    let sources = ["samples/SessionLeak.java", "samples/OrderBook.java"].map(source);
    compile("manual", &sources, &[]).display().to_string()
}

fn native_samples() -> String {
    let jars = libraries("samples/native/libraries/pom.xml");
    let classes = compile("native-samples", &files(&source("samples/native"), "java"), &["-cp", &jars]);
    format!("{}:{jars}", classes.display())
}

/// The reader's own program is a jar with only a manifest, which names a sample.
fn write_app_jar(folder: &Path, main_class: &str, class_path: &str) {
    let mut manifest = format!("Main-Class: {main_class}\nClass-Path:\x20\n");
    for entry in class_path.split(':') {
        let slash = if Path::new(entry).is_dir() { "/" } else { "" };
        manifest += &format!("  {entry}{slash}\n");
    }
    fs::write(folder.join("manifest"), manifest).unwrap();
    run(Command::new(jdk().join("bin/jar")).args(["cfm", "app.jar", "manifest"]).current_dir(folder)).expect_success();
}

/// The folder of the files that the manual takes the reader to have. They are from one run of `SessionLeak` on rjava.
fn evidence() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("manual-evidence");
        _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
        let flags =
            ["-Xmx64m", "-XX:+HeapDumpOnOutOfMemoryError", "-XX:HeapDumpPath=app.hprof", "-Xlog:gc*:file=gc.log"];
        run(rjava().args(flags).args(["-cp", &samples(), "SessionLeak"]).current_dir(&folder));
        let packing = "tar -czf incident.tar.gz --transform 's,^,pod-1/,' app.hprof gc.log && gzip -k1 app.hprof";
        run(Command::new("sh").args(["-c", packing]).current_dir(&folder)).expect_success();
        folder
    })
}
