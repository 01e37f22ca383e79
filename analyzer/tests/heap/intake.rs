//! Folders, archives and pipes, with good and bad files in them.

use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::dumps::Dump;
use crate::verdicts::{leaking, log};
use crate::{ANALYZER, json, list, refusal, run, text};

fn dump(items: usize, time_ms: u64) -> Vec<u8> {
    let mut dump = Dump::new();
    dump.pile("Shop", "orders", items);
    dump.write::<8>(rjvm_hprof::Writer::new(Vec::new(), time_ms))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, *bytes).unwrap();
    }
    archive.into_inner().unwrap()
}

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn save(folder: &Path, files: &[(&str, &[u8])]) {
    for (name, bytes) in files {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::write(folder.join(name), bytes).unwrap();
    }
}

/// `$0` is the analyzer.
pub fn shell(folder: &Path, script: &str) -> Vec<u8> {
    let mut shell = Command::new("bash");
    let output = shell.args(["-c", script, ANALYZER]).current_dir(folder).env("TMPDIR", folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn skipped(report: &Value) -> Vec<String> {
    let line = |entry: &Value| format!("{} {}", entry["file"].as_str().unwrap(), entry["reason"].as_str().unwrap());
    report.get("skipped").map_or(Vec::new(), |all| list(all).iter().map(line).collect())
}

fn count_and_pauses(report: &Value) -> (Option<u64>, Option<u64>) {
    (report["suspects"][0]["count"].as_u64(), report["gc"][0]["pauses"].as_u64())
}

#[test]
fn every_packing_of_an_incident_gives_its_dump_and_its_log() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, dump, log) = (folder.path(), dump(3000, 1), log(Some(0), leaking).into_bytes());
    // The names say nothing.
    let members = [("in/a", &dump[..]), ("in/b", &log[..])];
    let packed = [("in/a", &gzip(&dump)[..]), ("in/b", &gzip(&log)[..])];
    save(folder, &members);
    let packings = [
        ("zip", zip(&members)),
        ("tar", tar(&packed)),
        ("tgz", gzip(&tar(&members))),
        ("zip-gz", gzip(&zip(&packed))),
        ("nested", zip(&[("inner", &gzip(&tar(&packed)))])),
    ];
    let expected = count_and_pauses(&json(folder, &["in/a", "in/b"]));
    assert_eq!(expected, (Some(3000), Some(60)));
    assert_eq!(count_and_pauses(&json(folder, &["in"])), expected);
    for (name, bytes) in packings {
        save(folder, &[(name, &bytes)]);
        let report = json(folder, &[name]);
        assert_eq!((count_and_pauses(&report), skipped(&report)), (expected, Vec::new()), "{name}");
        // The commands that go deeper name the dump inside its archive.
        shell(folder, &report["next"][0].as_str().unwrap().replacen("rjvm-analyze", "\"$0\"", 1));
        assert!(text(folder, &["histogram", name]).contains("Shop$Item"));
        let piped: Value =
            serde_json::from_slice(&shell(folder, &format!("cat {name} | \"$0\" - --format json"))).unwrap();
        assert_eq!(count_and_pauses(&piped), expected, "{name}");
    }
    assert!(refusal(folder, &["histogram", "zip/in/c"]).contains("holds no such file"));
    assert!(refusal(folder, &["histogram", "zip/in/a", "-o", "zip"]).contains("never overwritten"));
    assert!(refusal(folder, &["in", "-o", "in/a"]).contains("never overwritten"));
}

#[test]
fn a_dump_comes_through_any_pipe_and_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    save(folder.path(), &[("a", &dump(3000, 1))]);
    for script in ["cat a | X -", "gzip < a | X /dev/stdin", "X - < a", "X /dev/stdin < a", "X <(gzip < a | gzip)"] {
        let report = shell(folder.path(), &script.replace('X', "\"$0\" --format json"));
        assert_eq!(count_and_pauses(&serde_json::from_slice(&report).unwrap()).0, Some(3000), "{script}");
        let histogram = shell(folder.path(), &script.replace('X', "\"$0\" histogram"));
        assert!(String::from_utf8(histogram).unwrap().contains("Shop$Item"));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        assert!(!Path::new("/dev/stdin.db").exists());
    }
}

#[test]
fn a_bad_file_is_named_and_hides_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, dump, log) = (folder.path(), dump(3000, 1), log(Some(0), leaking).into_bytes());
    let (whole_zip, cut_tar) = (zip(&[("a", &dump)]), tar(&[("gc.log", &log), ("b", &[b'x'; 4000])]));
    let bad: [(&str, &[u8], &str); 8] = [
        ("in/0.zip", &whole_zip[..whole_zip.len() / 2], "zip archive is cut short"),
        ("in/1.hprof", &self::dump(1, 2)[..40], "holds no heap dump"),
        ("in/2.gz", b"\x1f\x8bnot really", "cannot be read"),
        ("in/3.tar", &cut_tar[..cut_tar.len() - 3000], "cut short"),
        ("in/4.txt", b"Dear diary\n", "neither"),
        ("in/5.jfr", b"FLR\0\0\x02", "Flight Recorder"),
        ("in/6.log", b"", "is empty"),
        ("in/7.jar", &zip(&[("META-INF/MANIFEST.MF", b"\n"), ("A.class", b"\xca\xfe\xba\xbe")]), "is a jar"),
    ];
    save(folder, &bad.map(|(name, bytes, _)| (name, bytes)));
    save(folder, &[("in/good", &dump)]);
    let (report, output) = (json(folder, &["in"]), run(folder, &["in"]));
    assert_eq!(count_and_pauses(&report), (Some(3000), Some(60)));
    for (name, _, reason) in bad {
        let says_so = |line: &str| line.contains(name) && line.contains(reason);
        assert!(skipped(&report).iter().any(|line| says_so(line)), "{name}: {:?}", skipped(&report));
        for stream in [&output.stdout, &output.stderr] {
            assert!(String::from_utf8_lossy(stream).lines().any(says_so), "{name}");
        }
    }
    assert!(!skipped(&report).concat().contains(".db"));

    // A script must learn that a file which it named was of no use.
    let named = run(folder, &["in/good", "in/0.zip"]);
    assert!(named.status.code() == Some(2) && String::from_utf8(named.stdout).unwrap().contains("Shop.orders"));
}

#[test]
fn of_many_dumps_the_oldest_and_the_newest_are_compared_and_no_copy() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, dumps) = (folder.path(), [dump(3000, 9000), dump(1000, 1000), dump(2000, 5000)]);
    save(folder, &[("in/a", &dumps[0]), ("in/b", &dumps[1]), ("in/c", &dumps[2])]);
    let report = json(folder, &["in"]);
    assert!(list(&report["next"]).contains(&"rjvm-analyze compare in/b in/a".into()));
    assert!(matches!(&skipped(&report)[..], [only] if only.starts_with("in/c was left out")));
    assert!(refusal(folder, &["histogram", "in"]).contains("holds 3 dumps"));

    save(folder, &[("copies/a", &dumps[0]), ("copies/a.zip", &zip(&[("a", &dumps[0])]))]);
    let report = json(folder, &["copies"]);
    assert_eq!(report["verdict"]["kind"], json(folder, &["in/a"])["verdict"]["kind"]);
    assert!(skipped(&report)[0].contains("is a copy of"));
}

#[test]
fn of_copies_the_most_complete_is_used() {
    let (whole, old, log) = (dump(3000, 9000), dump(1000, 1000), log(Some(0), leaking).into_bytes());
    for [good, poor] in [["in/a", "in/b"], ["in/b", "in/a"]] {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        save(folder, &[(good, &whole), (poor, &whole[..whole.len() / 2]), ("in/old", &old)]);
        let compares_the_good = |report: Value| {
            assert!(list(&report["next"]).contains(&format!("rjvm-analyze compare in/old {good}").into()));
            assert_eq!(skipped(&report), [format!("{poor} is a copy of {good}")]);
        };
        compares_the_good(json(folder, &["in"]));
        text(folder, &["redact", good, "-o", poor]);
        compares_the_good(json(folder, &["in"]));

        for (copy, what) in [(&log[..], "a copy of"), (&log[..log.len() / 2], "a copy of the start of")] {
            save(folder, &[(good, &log), (poor, &zip(&[("gc.log", &gzip(copy))]))]);
            let report = json(folder, &["in/a", "in/b"]);
            assert_eq!((list(&report["gc"]).len(), &report["gc"][0]["pauses"]), (1, &60.into()));
            assert_eq!(skipped(&report), [format!("{poor}/gc.log is {what} {good}")]);
        }
    }
}

#[test]
fn the_parts_of_a_dump_are_joined_inside_an_archive() {
    let (folder, whole) = (tempfile::tempdir().unwrap(), dump(9000, 1));
    let starts = crate::damage::segments(&whole);
    let parts = [("a.p10", &whole[starts[4]..]), ("a", &whole[..starts[1]]), ("a.p9", &whole[starts[1]..starts[4]])];
    save(folder.path(), &[("parts.tar", &tar(&parts))]);
    for name in ["parts.tar", "parts.tar/a"] {
        assert_eq!(count_and_pauses(&json(folder.path(), &[name])).0, Some(9000));
    }
}

#[test]
fn an_archive_past_the_limit_is_given_up() {
    let folder = tempfile::tempdir().unwrap();
    // A terabyte in 3 MB.
    let bomb = gzip(&gzip(&[0; 1 << 20]).repeat(1000)).repeat(1000);
    let small_bomb = zip(&[("gc.log", log(Some(0), leaking).as_bytes()), ("bomb", &bomb[..bomb.len() / 100])]);
    let deep = (0..4).fold(b"text".to_vec(), |inner, _| zip(&[("inner", &inner)]));
    save(folder.path(), &[("bomb", &bomb), ("mixed", &small_bomb), ("deep", &deep)]);
    assert!(refusal(folder.path(), &["bomb"]).contains("which is the limit"));
    assert!(refusal(folder.path(), &["deep"]).contains("nested more than 3 deep"));
    let report = json(folder.path(), &["mixed"]);
    assert!(report["gc"][0]["pauses"] == 60 && skipped(&report)[0].contains("which is the limit"));
}
