//! rjava on JDK 21 and 25, beside itself on 17. The JDK in use is 17, and `RJVM_JDK21` and `RJVM_JDK25` name the others.

use std::process::Command;

use super::vm::{self, self_timed, with_classes};
use super::{geometric_mean, heading, median, memory, programs, timed};
use crate::{jdk, rjava};

type Times = [f64; 3];

fn print(work: &str, rows: &[Times]) {
    let [base, second, third] =
        [0, 1, 2].map(|jdk| geometric_mean(&rows.iter().map(|row| row[jdk]).collect::<Vec<_>>()));
    println!("| {work} | {base:.2} | {:.2} | {:.2} |", second / base, third / base);
}

fn whole_run(mut vms: [Command; 3], rounds: usize, warm_mib: usize) -> Times {
    let run = |vm: &mut Command| {
        let folder = tempfile::tempdir().expect("a folder");
        timed(vm.current_dir(&folder), warm_mib).1.time.as_secs_f64() * 1e3
    };
    let rounds: Vec<_> = (0..rounds).map(|_| vms.each_mut().map(run)).collect();
    [0, 1, 2].map(|jdk| median(rounds.iter().map(|round| round[jdk]).collect()))
}

pub fn newer_jdks() {
    let [Some(second), Some(third)] = ["RJVM_JDK21", "RJVM_JDK25"].map(std::env::var_os) else {
        return println!("\nSet RJVM_JDK21 and RJVM_JDK25 to time rjava on those.");
    };
    let homes = [jdk().into_os_string(), second, third];
    let on_each = |options: &[&str]| {
        homes.each_ref().map(|home| {
            let mut java = with_classes(rjava(), options);
            java.env("JAVA_HOME", home);
            java
        })
    };
    let parts = |options: &[&str], warm_mib| self_timed(on_each(options), warm_mib).into_iter().map(|row| row.1);
    heading("Newer JDKs", &["Work", "On 17, ms", "On 21, over that", "On 25, over that"]);

    let commands = vm::warm_commands();
    let code = commands.iter().flat_map(|command| {
        parts(&vm::KERNEL_HEAP.into_iter().chain(command.iter().map(String::as_str)).collect::<Vec<_>>(), 400)
    });
    print("warm code", &code.collect::<Vec<_>>());
    for (name, command) in vm::GREETINGS {
        print(name, &[whole_run(on_each(command), 21, 100)]);
    }
    let inputs = tempfile::tempdir().expect("a folder");
    // javac's input there is JDK 17's own source.
    let portable = programs::programs(inputs.path()).into_iter().filter(|program| program.0 != "javac");
    let runs = portable.map(|(_, arguments)| {
        let options: Vec<_> = programs::HEAP.into_iter().chain(arguments.iter().map(String::as_str)).collect();
        whole_run(on_each(&options), 3, 800)
    });
    print("whole runs", &runs.collect::<Vec<_>>());
    let pauses = memory::COLLECTORS.map(|collector| parts(&memory::pauses(collector.1, "map"), 1000));
    print("collections", &pauses.into_iter().flatten().collect::<Vec<_>>());
    let dump = self_timed(on_each(&memory::dumping("map", "idle")), 1200).into_iter().filter(|row| row.0 == "written");
    print("a dump", &dump.map(|row| row.1).collect::<Vec<_>>());
}
