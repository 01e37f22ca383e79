//! Numbers and sizes, as the JVM's tools and the kernel print them.

pub fn after<'a>(line: &'a str, marker: &str) -> Option<&'a str> {
    Some(line.split_once(marker)?.1.trim_start())
}

/// The digits that `text` starts with, and the rest.
pub fn number(text: &str) -> Option<(u64, &str)> {
    /// No size or count is as large, and sums of thousands of these can't overflow.
    const HIGHEST: u64 = 1 << 48;
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    Some((digits.parse().ok().filter(|&number| number <= HIGHEST)?, rest))
}

/// With a point or a comma.
pub fn decimal(text: &str) -> Option<f64> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.' && c != ',').unwrap_or(text.len());
    text[..end].replace(',', ".").parse().ok()
}

pub fn address(text: &str) -> Option<u64> {
    let digits = text.strip_prefix("0x").unwrap_or(text);
    u64::from_str_radix(&digits[..digits.find(|c: char| !c.is_ascii_hexdigit()).unwrap_or(digits.len())], 16).ok()
}

pub struct Size<'a> {
    pub bytes: u64,
    pub unit: u64,
    pub rest: &'a str,
}

/// `12KB`, `12 kB`, `12M` or just `12`.
pub fn size(text: &str) -> Option<Size<'_>> {
    let (count, rest) = number(text)?;
    let spaced = rest.trim_start();
    let (word, after) = spaced.split_at(spaced.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(spaced.len()));
    let (unit, rest) = match word {
        "B" => (1, after),
        "k" | "K" | "kB" | "Kb" | "KB" => (1 << 10, after),
        "M" | "MB" => (1 << 20, after),
        "G" | "GB" => (1 << 30, after),
        "T" => (1 << 40, after),
        _ => (1, rest),
    };
    Some(Size { bytes: count.checked_mul(unit).filter(|&bytes| bytes <= 1 << 48)?, unit, rest })
}

pub fn bytes_after(line: &str, marker: &str) -> Option<u64> {
    Some(size(after(line, marker)?)?.bytes)
}
