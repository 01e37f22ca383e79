//! A database belongs to one dump, whatever happens to its name.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::dumps::Dump;
use crate::explorer::Explorer;
use crate::resources::{in_namespace, web};
use crate::{ANALYZER, json, text};

fn save_pile(path: &Path, class: &str) {
    let mut dump = Dump::new();
    dump.pile(class, "orders", 2000);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    dump.save(path);
}

fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        folder.read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

const ITEMS: &str = "SELECT name FROM classes WHERE name LIKE '%Item'";
/// Too large for SQLite's cache, so it is sorted in files.
const LARGE_SORT: &str = "SELECT count(*) AS n FROM (WITH RECURSIVE i(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM i \
    WHERE n < 40000) SELECT 1 FROM i GROUP BY printf('%1000d', n))";

#[test]
fn dumps_of_one_name_share_a_work_dir_at_the_same_time() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, classes) = (folder.path(), ["Cart", "Shop", "Till"]);
    for class in classes {
        save_pile(&folder.join(class).join("a.hprof"), class);
    }
    std::thread::scope(|scope| {
        for class in classes.repeat(3) {
            scope.spawn(move || {
                let rows = json(folder, &["sql", &format!("{class}/a.hprof"), ITEMS, "--work-dir", "work"]);
                assert_eq!(rows["rows"][0]["name"], format!("{class}$Item"));
            });
        }
    });
    assert_eq!(names_in(&folder.join("work")).len(), 3);
}

#[test]
fn a_dump_replaced_by_one_of_equal_size_and_date_is_read_anew() {
    let (folder, mut dump) = (tempfile::tempdir().unwrap(), Dump::new());
    dump.pile("Shop", "orders", 2000);
    let (mut bytes, file) = (dump.bytes(), folder.path().join("a.hprof"));
    let query = ["sql", "a.hprof", "SELECT count(*) AS n FROM refs WHERE field = 'data'"];
    for expected in [2000, 1999] {
        fs::write(&file, &bytes).unwrap();
        fs::File::options().write(true).open(&file).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        assert_eq!(json(folder.path(), &query)["rows"][0]["n"], expected);
        // One array gets another address, so that the reference to it dangles.
        let at = memchr::memmem::find(&bytes, &dump.objects[100].0.to_be_bytes());
        bytes[at.unwrap()] = 1;
    }
}

#[test]
fn the_explorer_keeps_its_database_when_that_is_deleted_or_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, dump) = (folder.path(), folder.path().join("a.hprof"));
    save_pile(&dump, "Shop");
    let explorer = Explorer::start(&dump);
    let still_answers = || {
        let query = form_urlencoded::byte_serialize(ITEMS.as_bytes()).collect::<String>();
        for page in [&format!("sql?q={query}"), "histogram?by=class", "waste", "threads"] {
            let answer = explorer.get(page);
            assert!(answer.contains(" 200 OK") && !answer.contains("Cart"), "{answer}");
            assert!(!page.contains('?') || answer.contains("Shop$Item"));
        }
    };
    fs::remove_file(folder.join("a.hprof.db")).unwrap();
    still_answers();
    assert_eq!(names_in(folder), ["a.hprof"]);
    fs::remove_file(&dump).unwrap();
    save_pile(&dump, "Cart");
    assert!(text(folder, &["histogram", "a.hprof"]).contains("Cart$Item"));
    still_answers();
}

#[test]
fn a_signal_leaves_no_partial_file() {
    let folder = crate::origins::saved(&web(400_000));
    let export = ["export", "a.hprof", "-o", "out.sqlite"];
    // The export's partial file is hidden, and first appears for a moment, empty, as a test of its folder.
    for (signal, partial) in [(libc::SIGINT, "a.hprof.db.rjvm"), (libc::SIGTERM, "."), (libc::SIGHUP, ".")] {
        let mut command = Command::new("env");
        command.args(["--default-signal", ANALYZER]).args(export).current_dir(&folder).stdout(Stdio::null());
        let mut doomed = command.spawn().unwrap();
        let is_written = |name: &String| folder.path().join(name).metadata().is_ok_and(|facts| facts.len() > 0);
        while !names_in(folder.path()).iter().any(|name| name.starts_with(partial) && is_written(name)) {
            assert!(doomed.try_wait().unwrap().is_none());
        }
        // SAFETY: the process is our child, and has not been waited for.
        unsafe { libc::kill(doomed.id() as i32, signal) };
        assert_eq!(doomed.wait().unwrap().signal(), Some(signal));
        assert!(names_in(folder.path()).iter().all(|name| ["a.hprof", "a.hprof.db"].contains(&&**name)));
    }
}

#[test]
fn long_paths_work_for_everything() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, long) = (folder.path(), vec!["d".repeat(200); 4].join("/"));
    let (dump, longest_name) = (format!("{long}/a.hprof"), "n".repeat(255));
    save_pile(&folder.join(&dump), "Shop");
    save_pile(&folder.join(&longest_name), "Shop");
    text(folder, &["export", &dump, "-o", &format!("{long}/out.sqlite")]);
    assert_eq!(names_in(&folder.join(&long)), ["a.hprof", "a.hprof.db", "out.sqlite"]);
    assert_eq!(json(folder, &["sql", &longest_name, LARGE_SORT, "--work-dir", &long])["rows"][0]["n"], 40_000);
    text(folder, &[&longest_name]);
    assert_eq!(names_in(&folder.join("cache/rjvm")).len(), 1);
}

#[test]
fn in_a_read_only_container_all_goes_to_the_one_writable_folder() {
    let Some(mut shell) = in_namespace() else { return };
    let folder = crate::origins::saved(&web(200_000));
    // In a namespace even root can't write on what is mounted read-only.
    let script = r#"set -e; mkdir work ram; tar czf a.tgz a.hprof; gzip -1 < a.hprof > a.gz
        mount --bind work work; mount -t tmpfs none ram
        for place in "$PWD" /var/tmp /tmp /dev/shm; do
            if [ -d "$place" ]; then mount --rbind "$place" "$place"; mount -o remount,bind,ro "$place"; fi
        done
        cd "$PWD"; export HOME=$PWD XDG_CACHE_HOME= SQLITE_TMPDIR= TMPDIR=$PWD
        if touch probe 2> /dev/null; then exit 9; fi
        "$0" export a.tgz -o work/out.sqlite --work-dir work
        "$0" sql a.gz "$1" --work-dir work
        TMPDIR=$PWD/ram "$0" sql a.tgz "$1"
        ls -A ram; ls -A work | wc -l"#;
    let output = shell.args(["-c", script, ANALYZER, LARGE_SORT]).current_dir(&folder).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout).replace(',', "");
    assert!(
        output.status.success() && printed.matches("40000").count() == 2 && printed.ends_with("\n3\n"),
        "{output:?}"
    );
}
