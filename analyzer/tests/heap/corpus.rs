//! Public dumps from many JVMs, with their published counts. `RJVM_CORPUS` names the folder.

use std::path::Path;
use std::process::Command;

use crate::{json, list, refusal, text};

#[test]
fn public_dumps_give_their_counts_and_no_suspects() {
    let Some(corpus) = std::env::var_os("RJVM_CORPUS") else { return eprintln!("skipped: RJVM_CORPUS is not set") };
    let (corpus, folder) = (Path::new(&corpus).join("dumps"), tempfile::tempdir().unwrap());
    let (table, folder) = (std::fs::read_to_string(corpus.join("expected.tsv")).unwrap(), folder.path());
    assert!(table.lines().count() > 20);
    for row in table.lines().skip(1).map(|line| line.split('\t').collect::<Vec<_>>()) {
        let name = row[0].trim_end_matches(".xz");
        std::fs::write(
            folder.join(name),
            Command::new("xz").arg("-dc").arg(corpus.join(row[0])).output().unwrap().stdout,
        )
        .unwrap();
        if name.ends_with(".phd") || row[3] == "0" {
            assert!(refusal(folder, &[name]).contains(if row[3] == "0" { "no heap dump" } else { "PHD" }));
            continue;
        }
        let counts = |report: &serde_json::Value| {
            ["classes", "instances", "object_arrays", "primitive_arrays"]
                .map(|key| report["heap"]["records"][key].to_string())
        };
        let report = json(folder, &[name]);
        assert_eq!(counts(&report), row[3..7], "{name}");
        assert!(list(&report["suspects"]).is_empty() && list(&report["heap"]["damage"]).is_empty(), "{name}");
        if let Some((_, second)) = row[7].split_once("second is ") {
            assert!(second.starts_with(&counts(&json(folder, &[name, "--dump-number", "2"])).join("/")));
        }

        let scopes = report["heap"]["reachability"].as_object().unwrap().values();
        let (full, shallow) = (json(folder, &["histogram", name]), json(folder, &["histogram", name, "--shallow"]));
        assert_eq!(full["total"]["bytes"], scopes.map(|scope| scope["bytes"].as_u64().unwrap()).sum::<u64>());
        assert_eq!(full["total"], shallow["total"], "{name}");
        for command in ["dominators", "reachability", "finalizers", "threads", "loaders", "waste", "sites"] {
            assert!(!text(folder, &[command, name]).is_empty());
        }
        assert_eq!(
            list(&json(folder, &["sites", name])["sites"]).is_empty(),
            !row[7].contains("allocation traces"),
            "{name}"
        );
        text(folder, &["redact", name, "-o", "redacted.gz"]);
        assert_eq!(json(folder, &["redacted.gz"])["heap"]["reachability"], report["heap"]["reachability"], "{name}");
    }
}

/// Every key of `old` that has a value, at any depth, is in `new`.
fn assert_has_keys(old: &serde_json::Value, new: &serde_json::Value, path: &str) {
    for (key, value) in old.as_object().into_iter().flatten() {
        assert_has_keys(
            value,
            new.get(key).unwrap_or_else(|| panic!("{path}.{key} is gone")),
            &format!("{path}.{key}"),
        );
    }
    if let Some(first) = old.get(0) {
        assert_has_keys(first, new.get(0).unwrap_or_else(|| panic!("{path} is empty")), path);
    }
    assert!(old.is_null() || !new.is_null(), "{path} is null");
}

/// They lie beside the corpus, a folder for each release.
#[test]
fn released_files_open_with_all_their_keys() {
    let Some(corpus) = std::env::var_os("RJVM_CORPUS") else { return eprintln!("skipped: RJVM_CORPUS is not set") };
    for release in Path::new(&corpus).with_file_name("released").read_dir().unwrap() {
        let (release, folder) = (release.unwrap().path(), tempfile::tempdir().unwrap());
        for name in ["shop.hprof", "gc.log", "legacy.log", "report.json"] {
            let unpacked = Command::new("xz").arg("-dc").arg(release.join(format!("{name}.xz"))).output().unwrap();
            std::fs::write(folder.path().join(name), unpacked.stdout).unwrap();
        }
        let old: serde_json::Value =
            serde_json::from_slice(&std::fs::read(folder.path().join("report.json")).unwrap()).unwrap();
        let new = json(folder.path(), &["shop.hprof", "gc.log"]);
        assert_has_keys(&old, &new, "");
        for key in ["kind", "holder", "run"] {
            assert_eq!(old["verdict"][key], new["verdict"][key]);
        }
        assert_eq!(json(folder.path(), &["legacy.log"])["gc"][0]["unread"]["lines"], 0);
    }
}
