//! Whether what the manual shows is in what a command printed. Sizes, times, addresses and charts differ from run to run, so only
//! the words are compared. Those include names and the lines of stack frames.

const UNITS: [&str; 10] = ["B", "KB", "MB", "GB", "ms", "s", "min", "h", "M", "K"];

/// The sentences and the indented lines of `shown` that `printed` lacks.
pub fn missing<'a>(shown: &'a str, printed: &str) -> Vec<&'a str> {
    let printed = words(printed);
    let mut pieces = vec![shown];
    for separator in ["\n\n", "\n ", ". ", ".\n"] {
        pieces = pieces.iter().flat_map(|piece| piece.split(separator)).collect();
    }
    pieces.retain(|piece| {
        let piece = words(piece);
        !piece.is_empty() && !printed.windows(piece.len()).any(|window| window == piece)
    });
    pieces
}

fn words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for word in text.split_whitespace() {
        let word = word.trim_matches(|letter: char| !letter.is_alphanumeric());
        let is_unit = word.split('/').all(|part| UNITS.contains(&part));
        if !word.starts_with(char::is_alphabetic) || is_unit {
            continue;
        }
        // Files get names such as `java_pid1234.hprof`. A frame's number is its line, which must be right.
        let is_frame = word.contains(".java:");
        let first_digit = word.find(|letter: char| letter.is_ascii_digit());
        match first_digit {
            Some(index) if !is_frame => words.push(&word[..index]),
            _ => words.push(word),
        }
    }
    words
}

#[test]
fn figures_may_differ_and_words_and_lines_may_not() {
    let printed = "A leak in A.b (3 KB).\nIt is old. It was made at\nA.c(A.java:7), at 2 MB/s.\n\n  12  byte[] 0x1f\n";
    assert!(
        missing("A leak in A.b (9.5 MB). It was made at A.c(A.java:7), at 1 KB/min.\n  3 byte[] 0x2e", printed)
            .is_empty()
    );
    assert_eq!(missing("No leak in A.b (3 KB). It is old.", printed), ["No leak in A.b (3 KB)"]);
    assert_eq!(missing("It was made at A.c(A.java:8)", printed).len(), 1);
}
