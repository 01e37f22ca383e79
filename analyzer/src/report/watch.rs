//! How a watch went, in words and as the JSON has it.

use serde::Serialize;

use crate::units::seconds;
use crate::watch::{Account, Ending, Obstacle, Stop};

#[derive(Serialize)]
pub struct Summary {
    pid: u32,
    seconds: f64,
    ended_by: Ending,
    /// In all. Where the JVM doesn't count it, this is how long the commands took.
    stopped_s: f64,
    obstacles: Vec<Cause>,
}

#[derive(Serialize)]
struct Cause {
    kind: &'static str,
    text: String,
}

impl Summary {
    pub fn of(account: &Account) -> Self {
        Self {
            pid: account.pid,
            seconds: account.seconds,
            ended_by: account.ending,
            stopped_s: account.count_stop.iter().chain(&account.dump_stop).fold(0.0, |sum, stop| sum + stop.seconds),
            obstacles: account.obstacles.iter().map(|obstacle| cause(obstacle, account.with_dump)).collect(),
        }
    }
}

pub fn in_words(account: &Account) -> String {
    let (pid, length) = (account.pid, seconds(account.seconds.round().max(account.seconds.min(1.0))));
    let mut sentences = vec![match account.ending {
        Ending::Time => format!("Process {pid} was watched for {length}."),
        Ending::Interrupt => format!("Process {pid} was watched for {length}, until Ctrl-C."),
        Ending::Exit if account.with_dump && account.dump_stop.is_none() => {
            format!("Process {pid} exited after {length} of the watch, so there is no dump.")
        }
        Ending::Exit => format!("Process {pid} exited after {length} of the watch."),
    }];
    let stop = |stop: Option<Stop>, what: &str| {
        stop.map(|stop| {
            format!("for {}{} to {what}", if stop.is_measured { "" } else { "at most " }, seconds(stop.seconds))
        })
    };
    let stops = [stop(account.count_stop, "count its objects"), stop(account.dump_stop, "dump its heap")];
    let stops: Vec<String> = stops.into_iter().flatten().collect();
    if !stops.is_empty() {
        sentences.push(format!("It was stopped {}.", stops.join(", and ")));
    }
    sentences.extend(account.obstacles.iter().map(|obstacle| cause(obstacle, account.with_dump).text));
    sentences.join(" ")
}

/// How the program must be started anew, if no watch of this JVM can get a dump.
pub fn new_run(account: &Account) -> Option<&'static str> {
    account.obstacles.iter().find_map(|obstacle| match obstacle {
        Obstacle::AttachDisabled => Some("once the program runs without -XX:+DisableAttachMechanism"),
        Obstacle::NotHotSpot => Some("once the program runs on HotSpot or rjava"),
        _ => None,
    })
}

/// The watch that gets what this one could not.
pub fn next_command(account: &Account, pid: &str) -> String {
    let has = |test: fn(&Obstacle) -> bool| account.obstacles.iter().any(test);
    let sudo = if has(|obstacle| matches!(obstacle, Obstacle::OtherUser { .. })) { "sudo " } else { "" };
    // A dump has not been enough, and it was not for lack of load.
    let was_too_short = account.dump_stop.is_some() && !has(|obstacle| *obstacle == Obstacle::Idle);
    let length = match (account.seconds / 60.0).round() as u64 {
        _ if !was_too_short => String::new(),
        minutes @ ..6 => format!(" --for {}m", 10 * minutes.max(1)),
        minutes => format!(" --for {}h", (minutes / 6).min(7 * 24)),
    };
    format!("{sudo}rjvm-analyze watch {pid}{length} --dump")
}

fn cause(obstacle: &Obstacle, with_dump: bool) -> Cause {
    let unattached = if with_dump { "there is no recording and no dump" } else { "there is no recording" };
    let lineless = "so no allocating line is known";
    let (kind, text) = match obstacle {
        Obstacle::OtherUser { user } => (
            "other_user",
            format!(
                "It belongs to user {user}, so only its size and its threads could be read: run this as that user or as root."
            ),
        ),
        Obstacle::NotHotSpot => ("not_hotspot", format!("It is OpenJ9, which takes other commands, so {unattached}.")),
        Obstacle::AttachDisabled => {
            ("attach_disabled", format!("It was started with -XX:+DisableAttachMechanism, so {unattached}."))
        }
        Obstacle::Suspended => ("suspended", format!("It is suspended and can't answer, so {unattached}.")),
        Obstacle::NotReady => (
            "not_ready",
            format!(
                "It is not ready for the signal that asks a JVM to take commands, and was sent none, so {unattached}."
            ),
        ),
        Obstacle::AttachFailed(why) => ("attach_failed", format!("Attaching to it failed ({why}), so {unattached}.")),
        Obstacle::NoCounters => {
            ("no_counters", "It shares no counters, as with -XX:-UsePerfData or -XX:+PerfDisableSharedMem.".into())
        }
        Obstacle::Rjava => {
            ("no_recorder", "It is rjava, which has no Flight Recorder: its dump has the allocating lines.".into())
        }
        Obstacle::NoRecorder(why) => {
            ("no_recorder", format!("Its Flight Recorder could not be started ({why}), {lineless}."))
        }
        Obstacle::NoRoomForRecorder(memory) => (
            "no_room_for_recorder",
            format!("Its {memory} is too full to start the Flight Recorder safely, {lineless}."),
        ),
        Obstacle::RecorderSpared => (
            "recorder_spared",
            "No recording was started, since its heap was not seen to rise in time, and this busy JVM would have had to compile its code again.".into(),
        ),
        Obstacle::RecordingLost(why) => {
            ("recording_lost", format!("Its recording could not be written ({why}), {lineless}."))
        }
        Obstacle::NoDump(why) => ("no_dump", format!("It could not be dumped: {why}.")),
        Obstacle::Idle => ("idle", "Its counters show next to no allocation meanwhile, and a leak shows only under load.".into()),
    };
    Cause { kind, text }
}
