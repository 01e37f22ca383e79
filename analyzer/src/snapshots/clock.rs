//! The times that scripts put before a snapshot or into its file's name. One with no zone is taken as UTC.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

/// As `date` prints a time in the C, American and British locales, less the zone's name.
const FORMATS: [&str; 4] = ["%a %b %e %T %Y", "%a %b %e %I:%M:%S %p %Y", "%a %e %b %Y %I:%M:%S %p", "%a %e %b %T %Y"];
/// A bare number is a time only if it is one in these years: 2017 to 2049.
const EPOCH_SECONDS: std::ops::Range<u64> = 1_500_000_000..2_500_000_000;

fn as_utc(time: DateTime) -> Option<f64> {
    Some(Offset::UTC.to_timestamp(time).ok()?.as_millisecond() as f64 / 1e3)
}

/// A line that has only a time, perhaps between rules.
pub fn of_line(line: &str) -> Option<f64> {
    let text = line.trim_matches(|c: char| c.is_whitespace() || "=-#*[]".contains(c));
    if !(10..=40).contains(&text.len()) {
        return None;
    }
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        let epoch = text.parse().ok().filter(|seconds| EPOCH_SECONDS.contains(seconds)).map(|seconds| seconds as f64);
        let stamped = || Some(text.parse::<Timestamp>().ok()?.as_millisecond() as f64 / 1e3);
        return epoch.or_else(stamped).or_else(|| as_utc(text.parse().ok().filter(|_| text.contains(':'))?));
    }
    if text.matches(':').count() != 2 {
        return None;
    }
    let is_zone = |word: &&str| word.len() >= 3 && !word.contains(|c: char| c.is_lowercase() || c == ':');
    let is_year = |word: &&str| word.bytes().all(|byte| byte.is_ascii_digit());
    let words: Vec<&str> = text.split_whitespace().filter(|word| is_year(word) || !is_zone(word)).collect();
    FORMATS.iter().find_map(|format| as_utc(DateTime::strptime(format, words.join(" ")).ok()?))
}

/// `histo-20250301-140000.txt`, `nmt_2025-03-01T14.00.00` or `smaps.1740837600`.
pub fn of_name(name: &str) -> Option<f64> {
    let numbers: Vec<&str> = name.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()).collect();
    (0..numbers.len()).find_map(|first| {
        let digits = numbers[first..].concat();
        let date = || {
            let digits = digits.get(..14).filter(|digits| digits.starts_with("20") && numbers[first].len() != 5)?;
            as_utc(DateTime::strptime("%Y%m%d%H%M%S", digits).ok()?)
        };
        date().or_else(|| of_line(numbers[first]))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_moment_in_many_spellings() {
        let lines = [
            "2025-03-01 14:00:00",
            "2025-03-01T15:00:00+01:00",
            "=== Sat Mar  1 14:00:00 UTC 2025 ===",
            "Sat Mar  1 02:00:00 PM CET 2025",
            "Sat 01 Mar 2025 02:00:00 PM UTC",
            "Sat  1 Mar 14:00:00 GMT 2025",
            "1740837600",
        ];
        for line in lines {
            assert_eq!(of_line(line), Some(1_740_837_600.0), "{line}");
        }
        for name in ["histo-77-20250301-140000.txt", "nmt_2025-03-01T14.00.00", "smaps.1740837600"] {
            assert_eq!(of_name(name), Some(1_740_837_600.0), "{name}");
        }
        assert_eq!((of_line("2025-03-01 14:00:00 INFO started"), of_name("histo2.txt")), (None, None));
    }
}
