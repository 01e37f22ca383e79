//! With `RJVM_TIMINGS=1`, what each phase took goes to standard error, as rows of a table.
//!
//! A row has the phase, and three times in milliseconds: on the clock, on all processors, and on the thread that runs the
//! phases. That thread sleeps while the pool works, so its time is the *serial* part, which more cores don't shorten.
//! Last comes the peak of memory so far, in MiB.

use std::cell::Cell;
use std::io::Write;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crate::platform;

static IS_ON: LazyLock<bool> = LazyLock::new(|| std::env::var_os("RJVM_TIMINGS").is_some_and(|value| value == "1"));
static START: LazyLock<Instant> = LazyLock::new(Instant::now);

thread_local! {
    static LAST: Cell<[Duration; 3]> = const { Cell::new([Duration::ZERO; 3]) };
}

/// Ends the phase that began at the last call.
pub fn phase_done(name: &str) {
    if *IS_ON {
        let now = [START.elapsed(), platform::process_time(), platform::thread_time()];
        let before = LAST.replace(now);
        print(name, [0, 1, 2].map(|clock| now[clock] - before[clock]));
    }
}

/// Ends a thread that worked beside the phases. Their times on all processors include its own.
pub fn thread_done(name: &str) {
    if *IS_ON {
        print(name, [Duration::ZERO, Duration::ZERO, platform::thread_time()]);
    }
}

fn print(name: &str, times: [Duration; 3]) {
    let [elapsed, all, serial] = times.map(|time| time.as_secs_f64() * 1e3);
    let _ = writeln!(
        std::io::stderr(),
        "| {name} | {elapsed:.1} | {all:.1} | {serial:.1} | {} |",
        platform::peak_resident() >> 20
    );
}
