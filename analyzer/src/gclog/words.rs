//! Keeps a program's own output out of reports. It can land on any line of a log that shares its stream, so text is
//! quoted from a log only as far as it is made of the words that collectors use.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use super::event::{Cause, Date, cause};

/// Of causes, phases and the parts of records, in lower case.
const WORDS: &str = "\
    aborted adaptive af after allocation alot and ascms asparnew at b before bootstrap breakpoint by cause class classes \
    cleanup clear cms codecache collect collection command compaction con concurrent cycle def default defnew \
    degenerated diagnostic dump durationms eden end ergonomics error evac evacuation evacuations exclusive exhausted \
    expanded explicit externally failed failure fast final force forcegarbagecollection forced full g garbage gc \
    gclocker generation global growing heap heartbeat high humongous id idle in incremental info init initial initiated \
    inspection jvmtienv k last ditch live m major mark marking max memory metadata metaspace minor mixed mode ms native \
    no normal objects occupancy of old oom op out outside overflow parnew paroldgen partial pause periodic perm permanent \
    phase pinned policy prepare preventive proactive process proc promotion psoldgen pspermgen psyounggen rasdump \
    rate real ref references refs region regions relocate remark requested rescan reset roots run s scavenge secs \
    shenandoah site size soft space stall start stats stopping survivors sys system t tenured threshold time timer \
    times timestamp to too traversal type unknown unload update upgrade usage user verify vm warmup warning weak weakrefs \
    whitebox with xgc young aggressive adaptivesizepolicy prime the y o debug trace alloc profiler checkpoint for";
/// What records have between their words and numbers.
const SIGNS: &[u8] = b" []()<>:,.-=%/\"+";
const LONGEST_QUOTE: usize = 200;
const LEFT_OUT: &str = "...";
/// Stands for a cause that has other words.
const OTHER_CAUSE: &str = "Other";

fn is_collectors(text: &[u8]) -> bool {
    static KNOWN: LazyLock<FxHashSet<&[u8]>> = LazyLock::new(|| WORDS.split(' ').map(str::as_bytes).collect());
    let mut words = text.split(|byte| !byte.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    text.iter().all(|byte| byte.is_ascii_alphanumeric() || SIGNS.contains(byte))
        && words.all(|word| KNOWN.contains(&word.to_ascii_lowercase()[..]))
}

/// The outline of a line that was not understood. It keeps the time and the `GC(id)`, by which the line can be
/// found, has `#` for each other number, and `...` for other words.
pub fn quote(line: &[u8]) -> String {
    let mut quoted: Vec<String> = Vec::new();
    for piece in line[..line.len().min(LONGEST_QUOTE)].split(u8::is_ascii_whitespace).filter(|piece| !piece.is_empty())
    {
        if is_collectors(piece) || piece.strip_suffix(b":").is_some_and(is_time) {
            quoted.push(without_numbers(&String::from_utf8_lossy(piece)));
        } else if quoted.last().is_none_or(|last| last != LEFT_OUT) {
            quoted.push(LEFT_OUT.into());
        }
    }
    quoted.join(" ")
}

/// A date, or an uptime to the millisecond.
fn is_time(text: &[u8]) -> bool {
    const LONGEST_UPTIME: usize = "31536000.000".len();
    match text {
        [_, _, _, _, b'-', _, _, b'-', _, _, b'T', rest @ ..] => {
            rest.iter().all(|byte| b"0123456789:.+-Z".contains(byte)) && Date::parse(text).is_some()
        }
        [whole @ .., b'.' | b',', a, b, c] => {
            text.len() <= LONGEST_UPTIME && whole.iter().chain([a, b, c]).all(u8::is_ascii_digit)
        }
        _ => false,
    }
}

fn without_numbers(piece: &str) -> String {
    let is_id = |id: &str| id.len() <= 9 && id.bytes().all(|byte| byte.is_ascii_digit());
    let mut kept = String::new();
    for part in piece.split_inclusive(']') {
        let time = part.strip_prefix('[').and_then(|part| part.strip_suffix(']')).or_else(|| part.strip_suffix(':'));
        let is_stamp = time.is_some_and(|time| is_time(time.trim_end_matches('s').as_bytes()));
        if is_stamp || part.strip_prefix("GC(").and_then(|rest| rest.strip_suffix(')')).is_some_and(is_id) {
            kept.push_str(part);
            continue;
        }
        for c in part.chars() {
            match c {
                '0'..='9' if kept.ends_with('#') => {}
                '1' if kept.ends_with("(G") => kept.push(c),
                '0'..='9' => kept.push('#'),
                _ => kept.push(c),
            }
        }
    }
    kept
}

/// Vets the causes of events, of which a log has few different ones.
#[derive(Default)]
pub struct Causes {
    known: Vec<Cause>,
}

impl Causes {
    pub fn vet(&mut self, text: &mut Cause) {
        const MOST_KNOWN: usize = 32;
        if text.is_empty() || self.known.contains(text) {
            return;
        }
        let has_number = text.replace("G1", "").contains(|c: char| c.is_ascii_digit());
        if has_number || !is_collectors(text.as_bytes()) {
            *text = cause(OTHER_CAUSE.as_bytes());
        } else if self.known.len() < MOST_KNOWN {
            self.known.push(*text);
        }
    }
}
