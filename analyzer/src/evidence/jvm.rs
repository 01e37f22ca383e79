//! What a file shows of the JVM that it came from, and whether two files can be of the same one.

use std::collections::BTreeSet;

/// Start times that are worked out from a clock and an uptime differ by this much.
const START_SLACK_S: f64 = 10.0;
/// Many tools print local time with no zone. Zones differ by multiples of this, up to about a day.
const ZONE_STEP_S: f64 = 900.0;
const FURTHEST_ZONES_S: f64 = 26.0 * 3600.0;
/// A program is told its heap without one survivor space, so two figures for one heap can differ this much.
const SAME_HEAP: f64 = 0.85;

/// Each fact is optional, and only facts that both sides have can tell two JVMs apart.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Jvm {
    pub pid: Option<u32>,
    /// In seconds since 1970, perhaps in a local time.
    pub started_s: Option<f64>,
    /// As `17.0.9` or `8`.
    pub version: Option<String>,
    pub max_heap_bytes: Option<u64>,
    /// The end of the first thread's stack, which the kernel places anew for each process.
    pub stack_end: Option<u64>,
    /// The outermost classes of all that it has and the JDK has not. Empty where not all are known.
    pub classes: BTreeSet<String>,
}

/// How two JVMs differ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Difference {
    Pid,
    Start,
    Version,
    MaxHeap,
    AddressSpace,
    Classes,
}

impl Difference {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Pid => "its process id differs",
            Self::Start => "it was started at another time",
            Self::Version => "its Java version differs",
            Self::MaxHeap => "its maximum heap differs",
            Self::AddressSpace => "its addresses differ",
            Self::Classes => "it has another program's classes",
        }
    }
}

impl Jvm {
    /// The release in a version string of Java or of HotSpot, and nothing else of that string.
    pub fn release(version: &str) -> Option<String> {
        let numbers = version.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
        let parts: Vec<&str> = numbers.split('.').take(3).collect();
        match parts[..] {
            // rjava has a version of its own.
            ["" | "0", ..] => None,
            ["1", release, ..] => Some(release.into()),
            // Java 8's HotSpot calls itself 25.472-b08.
            ["25", update] if !update.is_empty() && version.contains("-b") => Some("8".into()),
            _ if version.contains("-b") => None,
            _ => Some(parts.join(".")),
        }
    }

    pub fn add_class(&mut self, name: &str) {
        self.classes.insert(name.split(['$', '[']).next().unwrap_or(name).into());
    }

    pub fn difference(&self, other: &Self) -> Option<Difference> {
        fn differ<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
            a.is_some() && b.is_some() && a != b
        }
        let started_apart = self.started_s.zip(other.started_s).is_some_and(|(a, b)| {
            let apart = (a - b).abs();
            apart > FURTHEST_ZONES_S || (apart - (apart / ZONE_STEP_S).round() * ZONE_STEP_S).abs() > START_SLACK_S
        });
        let heaps = self.max_heap_bytes.zip(other.max_heap_bytes);
        let has_classes = !self.classes.is_empty() && !other.classes.is_empty();
        let differences = [
            (differ(&self.pid, &other.pid), Difference::Pid),
            (differ(&self.version, &other.version), Difference::Version),
            (started_apart, Difference::Start),
            (heaps.is_some_and(|(a, b)| (a.min(b) as f64) < SAME_HEAP * a.max(b) as f64), Difference::MaxHeap),
            (differ(&self.stack_end, &other.stack_end), Difference::AddressSpace),
            (has_classes && self.classes.is_disjoint(&other.classes), Difference::Classes),
        ];
        differences.into_iter().find_map(|(differs, difference)| differs.then_some(difference))
    }

    /// Takes in what another file shows of the same JVM.
    pub fn learn(&mut self, other: &Self) {
        self.pid = self.pid.or(other.pid);
        self.started_s = self.started_s.or(other.started_s);
        self.version = self.version.take().or_else(|| other.version.clone());
        self.max_heap_bytes = self.max_heap_bytes.or(other.max_heap_bytes);
        self.stack_end = self.stack_end.or(other.stack_end);
        self.classes.extend(other.classes.iter().cloned());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_is_the_same_however_it_is_spelled() {
        for (versions, release) in [
            (&["1.8.0_472-b08", "25.472-b08"][..], "8"),
            (&["17.0.21.1+2-1-deb12u1-Debian", "17.0.21.1"], "17.0.21"),
            (&["25+36-LTS", "25"], "25"),
            (&["25.0.3+9-LTS"], "25.0.3"),
        ] {
            for version in versions {
                assert_eq!(Jvm::release(version).as_deref(), Some(release));
            }
        }
    }

    #[test]
    fn a_time_zone_makes_no_other_jvm_but_a_restart_does() {
        let started = |seconds| Jvm { started_s: Some(seconds), ..Jvm::default() };
        assert_eq!(started(1e9).difference(&started(1e9 + 5.5 * 3600.0 - 2.0)), None);
        assert_eq!(started(1e9).difference(&started(1e9 + 100.0)), Some(Difference::Start));
    }
}
