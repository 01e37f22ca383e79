//! Numbers as people read them.

/// In the JVM's units: 1 MB is `-Xmx1m`.
pub fn bytes(count: u64) -> String {
    let units = [("TB", 1_u64 << 40), ("GB", 1 << 30), ("MB", 1 << 20), ("KB", 1 << 10)];
    match units.into_iter().find(|&(_, size)| count >= size) {
        Some((unit, size)) => format!("{:.*} {unit}", usize::from(count < 100 * size), count as f64 / size as f64),
        None => format!("{count} B"),
    }
}

pub fn signed(value: i64, show: fn(u64) -> String) -> String {
    format!("{}{}", if value < 0 { '-' } else { '+' }, show(value.unsigned_abs()))
}

pub fn number(value: u64) -> String {
    if value < 1000 { value.to_string() } else { format!("{},{:03}", number(value / 1000), value % 1000) }
}

/// `1 entry`, `2,000 entries`.
pub fn count(value: u64, noun: &str) -> String {
    let plural = match noun.strip_suffix('y') {
        _ if value == 1 => noun.into(),
        Some(stem) => format!("{stem}ies"),
        None => format!("{noun}{}", if noun.ends_with('s') { "es" } else { "s" }),
    };
    format!("{} {plural}", number(value))
}

pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.0}%", 100.0 * part as f64 / whole.max(1) as f64)
}

fn three_digits(value: f64) -> String {
    let decimals = if value.abs() >= 99.95 || value.fract() == 0.0 {
        0
    } else if value.abs() >= 9.995 {
        1
    } else {
        2
    };
    format!("{value:.decimals$}")
}

pub fn seconds(seconds: f64) -> String {
    let (value, unit) = match seconds {
        0.0 => (0.0, "s"),
        ..0.001 => return format!("{:.3} ms", seconds * 1e3),
        ..1.0 => (seconds * 1e3, "ms"),
        ..120.0 => (seconds, "s"),
        ..7200.0 => (seconds / 60.0, "min"),
        ..172_800.0 => (seconds / 3600.0, "h"),
        _ => (seconds / 86400.0, "days"),
    };
    format!("{} {unit}", three_digits(value))
}

/// In the shortest period in which it comes to a megabyte.
pub fn rate(bytes_per_s: f64) -> String {
    let periods = [("s", 1.0), ("min", 60.0), ("h", 3600.0)];
    let (period, length) =
        periods.into_iter().find(|(_, length)| bytes_per_s.abs() * length >= 1048576.0).unwrap_or(("day", 86400.0));
    format!("{}/{period}", bytes((bytes_per_s * length) as u64))
}
