//! Times and rates as people say them.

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

pub fn bytes(count: f64) -> String {
    crate::report::units::bytes(count as u64)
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
    format!("{}/{period}", bytes(bytes_per_s * length))
}
