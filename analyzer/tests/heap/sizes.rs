//! Shallow sizes against HotSpot's own histogram of the same process.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use rjvm_analyze::dump::classes::source_name;

use crate::{json, jvms, list};

fn compare(java: &Path, flags: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    // Shared archives bring class objects that no dump lists.
    let output = Command::new(java)
        .current_dir(&folder)
        .args(flags)
        .args(["-Xshare:off", "-XX:+UseSerialGC", "-cp"])
        .arg(jvms::classes())
        .arg("Layouts")
        .output()
        .unwrap();
    let ours = json(folder.path(), &["histogram", "layouts.hprof", "--top", "0"]);
    let row = |row: &serde_json::Value| {
        (
            row["class"].as_str().unwrap().replace('+', "."),
            [&row["objects"], &row["shallow_bytes"]].map(|n| n.as_u64().unwrap()),
        )
    };
    let (ours, mut compared, mut wrong): (BTreeMap<_, _>, _, _) =
        (list(&ours["classes"]).iter().map(row).collect(), 0, Vec::new());
    for line in String::from_utf8(output.stdout).unwrap().lines() {
        let [_, objects, bytes, name, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { continue };
        let (Ok(objects), Ok(bytes), name) = (objects.parse::<u64>(), bytes.parse::<u64>(), source_name(name)) else {
            continue;
        };
        // Taking the histogram makes and frees some of the JDK's arrays and class objects.
        let varies =
            (name.ends_with("[]") && !name.starts_with("Layouts") && name != "double[]") || name == "java.lang.Class";
        if let Some(&[our_objects, our_bytes]) = ours.get(&name).filter(|_| !varies) {
            compared += 1;
            wrong.extend(
                (our_bytes * objects != bytes * our_objects)
                    .then(|| format!("{name}: {} for {}", our_bytes / our_objects, bytes / objects)),
            );
        } else if name == "java.lang.Class" && ours[&name][1].abs_diff(bytes) > bytes / 100 {
            wrong.push(format!("{name}: {:?} for {objects}, {bytes}", ours[&name]));
        }
    }
    assert!(compared > 200 && wrong.is_empty(), "{java:?} {flags:?}: {compared} compared, {wrong:#?}");
}

#[test]
fn with_every_layout() {
    let layouts: [&[&str]; 4] = [
        &[],
        &["-XX:-UseCompressedOops"],
        &["-XX:ObjectAlignmentInBytes=32"],
        &["-XX:-UseCompressedOops", "-XX:-UseCompressedClassPointers"],
    ];
    layouts.iter().for_each(|flags| compare(Path::new("java"), flags));
}

/// `RJVM_JDK25` names the home of a JDK 25 or later.
#[test]
fn with_compact_headers() {
    let Some(home) = std::env::var_os("RJVM_JDK25") else { return eprintln!("skipped: RJVM_JDK25 is not set") };
    for flags in
        [&[][..], &["-XX:+UseCompactObjectHeaders"], &["-XX:+UseCompactObjectHeaders", "-XX:-UseCompressedOops"]]
    {
        compare(&PathBuf::from(&home).join("bin/java"), flags);
    }
}
