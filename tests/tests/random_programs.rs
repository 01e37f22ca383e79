//! Random programs give HotSpot's results in every tier. `RJVM_SEEDS=FIRST..END` chooses others.

use rjvm_tests::{jdk, random_program, run, same_as_hotspot};

const MODES: [&[&str]; 5] = [
    &["-Xint"],
    &["-XX:TieredStopAtLevel=1", "-XX:CompileThreshold=5"],
    &["-Xbatch", "-XX:CompileThreshold=5", "-XX:Tier4CompileThreshold=300", "-Xmn256k"],
    &["-Xbatch", "-XX:CompileThreshold=5", "-XX:Tier4CompileThreshold=1500", "-XX:+DeoptimizeALot", "-Xmn256k"],
    &["-XX:CompileThreshold=50", "-XX:Tier4CompileThreshold=500", "-XX:ScavengeALotInterval=997"],
];
/// Programs run in one process, to share its start-up.
const BATCH: usize = 10;

#[test]
fn every_tier_agrees_with_hotspot() {
    let range = std::env::var("RJVM_SEEDS").unwrap_or("0..20".into());
    let (first, end) =
        range.split_once("..").map(|(first, end)| (first.parse().unwrap(), end.parse().unwrap())).unwrap();
    for seeds in (first..end).collect::<Vec<u64>>().chunks(BATCH) {
        let folder = tempfile::tempdir().unwrap();
        let write =
            |class: &str, text: String| std::fs::write(folder.path().join(format!("{class}.java")), text).unwrap();
        seeds
            .iter()
            .for_each(|&seed| write(&format!("Seed{seed}"), random_program::generate(&format!("Seed{seed}"), seed)));
        let calls: String = seeds.iter().map(|seed| format!("Seed{seed}.main(args);")).collect();
        write(
            "All",
            format!("public class All {{ public static void main(String[] args) throws Exception {{ {calls} }} }}"),
        );
        run(std::process::Command::new(jdk().join("bin/javac")).arg("All.java").current_dir(&folder)).expect_success();
        println!("seeds {seeds:?}, ten lines each");
        let output =
            same_as_hotspot(&["-cp".as_ref(), folder.path().as_os_str(), "All".as_ref()], &MODES).expect_success();
        assert_eq!(output.stdout.lines().count(), 10 * seeds.len());
    }
}
