//! Too little memory or disk, and a run that is killed.

use std::fs;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::Instant;

use crate::dumps::{Body, Dump};
use crate::origins::saved;
use crate::{ANALYZER, text};

const SUMS: [&str; 3] = ["sql", "a.hprof", "SELECT count(*), sum(retained_bytes), sum(dominator_id) FROM objects"];

/// Objects that refer to each other at random.
pub fn web(objects: u64) -> Dump {
    let (mut dump, mut random) = (Dump::new(), fastrand::Rng::with_seed(1));
    let class = dump.class("Node", dump.object, &["a", "b"]);
    let addresses: Vec<u64> = (0..objects).map(|_| dump.address()).collect();
    let mut any = || addresses[random.usize(..addresses.len())];
    dump.objects.extend(addresses.iter().map(|&address| (address, Body::Instance(class, vec![any(), any()]))));
    dump.hold("first", addresses[0]);
    dump
}

/// A shell with mounts of its own, where the system allows that.
pub fn in_namespace() -> Option<Command> {
    let shell = || {
        let mut shell = Command::new("unshare");
        shell.args(["--map-root-user", "--mount", "bash"]);
        shell
    };
    if !shell().args(["-c", "mount -t tmpfs none /mnt"]).status().is_ok_and(|status| status.success()) {
        eprintln!("skipped: a private file system can't be mounted");
        return None;
    }
    Some(shell())
}

/// Runs `script`, in which `$0` is the analyzer, and which must fail with these words.
fn fails(mut shell: Command, folder: &Path, script: &str, words: &str) {
    let Output { status, stderr, .. } = shell.args(["-c", script, ANALYZER]).current_dir(folder).output().unwrap();
    let message = String::from_utf8(stderr).unwrap();
    assert!(
        status.code() == Some(2) && message.contains(words) && message.contains("--work-dir"),
        "{status}: {message}"
    );
}

#[test]
fn a_kill_at_any_moment_leaves_no_wrong_answer() {
    let (folder, start) = (saved(&web(200_000)), Instant::now());
    let (folder, expected) = (folder.path(), text(folder.path(), &SUMS));
    let whole_run = start.elapsed();
    for tenth in 0..12 {
        fs::remove_file(folder.join("a.hprof.db")).unwrap();
        let mut doomed =
            Command::new(ANALYZER).arg("a.hprof").current_dir(folder).stdout(Stdio::null()).spawn().unwrap();
        std::thread::sleep(whole_run * tenth / 10);
        doomed.kill().and_then(|()| doomed.wait()).unwrap();
        assert_eq!(text(folder, &SUMS), expected);
        assert_eq!(fs::read_dir(folder).unwrap().count(), 2);
    }
}

#[test]
fn a_write_that_fails_leaves_no_database() {
    let folder = saved(&web(200_000));
    text(folder.path(), &SUMS);
    let (database, kib) = (folder.path().join("a.hprof.db"), |path: &Path| path.metadata().unwrap().len() >> 10);
    let size = kib(&database);
    fs::remove_file(&database).unwrap();
    for eighth in 0..8 {
        let script = format!("trap '' XFSZ; ulimit -f {}; exec \"$0\" a.hprof", size * eighth / 8);
        fails(Command::new("bash"), folder.path(), &script, "cannot write the dump's database");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}

#[test]
fn an_export_that_fails_leaves_the_older_one() {
    let folder = saved(&web(50_000));
    text(folder.path(), &["export", "a.hprof", "-o", "a.sqlite"]);
    let export = folder.path().join("a.sqlite");
    let kib = export.metadata().unwrap().len() >> 10;
    fs::write(&export, "older").unwrap();
    for limit in [0, 16, kib / 2, kib - 1] {
        let script = format!("trap '' XFSZ; ulimit -f {limit}; exec \"$0\" export a.hprof -o a.sqlite");
        let output = Command::new("bash").args(["-c", &script, ANALYZER]).current_dir(&folder).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write a.sqlite"), "{output:?}");
        assert_eq!(fs::read_to_string(&export).unwrap(), "older");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
    }
}

#[test]
fn a_small_disk_is_refused_and_one_in_memory_is_not_spilled_to() {
    let Some(shell) = in_namespace() else { return };
    let (folder, another_shell) = (saved(&web(1_200_000)), || in_namespace().unwrap());
    let mount = |size| format!("mkdir -p ram && mount -t tmpfs -o size={size} none ram && ");
    fails(shell, folder.path(), &(mount("1m") + "\"$0\" a.hprof --work-dir ram"), "this dump needs about");
    let all_in_memory = "cp a.hprof ram && XDG_CACHE_HOME=$PWD/ram TMPDIR=ram \"$0\" ram/a.hprof";
    let script = mount("299m") + all_in_memory + " --max-memory 48m";
    fails(another_shell(), folder.path(), &script, "no disk for temporary files");

    // With no option, a container's limit makes it look for a disk just the same. The limit is on the group above the
    // process's own, as systemd sets it.
    let container = "mount -t tmpfs none /sys/fs/cgroup && mkdir -p /sys/fs/cgroup/slice/job \
        && echo 63000000 > /sys/fs/cgroup/slice/memory.max && echo max > /sys/fs/cgroup/slice/job/memory.max \
        && echo 0::/slice/job > groups && mount --bind groups /proc/$$/cgroup && ";
    let script = mount("299m") + container + &all_in_memory.replace("TMPDIR=ram", "TMPDIR=ram exec");
    fails(another_shell(), folder.path(), &script, "--work-dir");
}

#[test]
fn dominators_across_many_chunks_are_right_in_memory_and_spilled() {
    let dump = web(400_000);
    let (first, folder) = (dump.objects[0].0, saved(&dump));
    let mut graph = petgraph::graphmap::DiGraphMap::<u64, ()>::new();
    for (address, body) in &dump.objects {
        let Body::Instance(_, targets) = body else { unreachable!() };
        graph.extend(targets.iter().map(|&target| (*address, target)));
    }
    let oracle = petgraph::algo::dominators::simple_fast(&graph, first);
    for (max_memory, work_dir) in [(None, None), (Some(8 << 20), Some(folder.path().join("spilled")))] {
        let settings = rjvm_analyze::Settings { max_memory, work_dir, ..Default::default() };
        let heap = rjvm_analyze::Heap::open(&folder.path().join("a.hprof"), &settings).unwrap();
        for (address, _) in &dump.objects[1..] {
            let object = heap.at(*address).unwrap();
            assert_eq!(heap.dominator(object).map(|above| heap.address(above)), oracle.immediate_dominator(*address));
            assert_eq!(heap.referrers(object).count(), graph.neighbors_directed(*address, petgraph::Incoming).count());
        }
    }
}
