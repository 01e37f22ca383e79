//! Threads' names, without the request that a server may have put into them.
//!
//! A name keeps the words that are in the program's own code, and the numbers that can be counts of threads. It ends
//! with [`CUT`] at anything else: `http-nio-8080-exec-3 GET /reset?token=x` becomes `http-nio-8080-exec-3 *`.

use rjvm_hprof::read::{self, ObjectHeader, RecordHeader, RecordKind};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Heap;
use crate::dump::source::Window;
use crate::graph::model::ObjectId;

/// Both are one byte, so that a name never gets longer.
const CUT: char = '*';
const NUMBER: char = '#';
/// What pools put between words. Addresses, queries and messages have other signs.
const SEPARATORS: &str = " -_.#$()[]|";
const LONGEST: usize = 200;
/// Every thread's number may be so high. Beyond it, no counter of threads is ahead of a thread's own id.
const SMALL_NUMBER: u64 = 99;
/// A name counts its pool, its thread, and perhaps one thing more.
const MOST_NUMBERS: usize = 3;
/// What Tomcat puts before its port.
const CONNECTORS: [&str; 4] = ["-nio-", "-nio2-", "-apr-", "-bio-"];
const REQUEST_METHODS: [&str; 9] = ["CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "TRACE"];
/// The words of the names that the JVM gives, and of the JDK's most common ones.
const JVM_WORDS: &str = "main pool thread Thread worker Reference Handler Finalizer Signal Dispatcher Attach Listener \
    DestroyJavaVM Notification Service Monitor Deflation Sweeper Common Cleaner CompilerThread C Low Memory Detector \
    Surrogate Locker Concurrent GC";

impl Heap {
    /// The `String` or, before JDK 9, the `char[]` that names a thread.
    pub fn thread_name_object(&self, thread: ObjectId) -> Option<ObjectId> {
        self.get(thread, "java.lang.Thread.name")
    }

    /// With any request in it, so only for where the heap's values are shown.
    pub fn whole_thread_name(&self, thread: ObjectId) -> String {
        let name = self.thread_name_object(thread).and_then(|name| self.string(name, LONGEST)).unwrap_or_default();
        if self.is_redacted() { name.trim_end_matches('\0').into() } else { name }
    }

    pub fn thread_name(&self, thread: ObjectId) -> String {
        let name = self.whole_thread_name(thread);
        if self.is_redacted() {
            return name;
        }
        let id = self.integer(thread, "java.lang.Thread.tid").and_then(|id| u64::try_from(id).ok());
        let is_known = |word: &str| {
            JVM_WORDS.split(' ').any(|known| known == word)
                || self.words_in_code().binary_search(&hash(word.as_bytes())).is_ok()
        };
        without_request(&name, id.unwrap_or(0).max(SMALL_NUMBER), is_known)
    }

    /// The hashes of the words in the program's names and string literals, sorted.
    fn words_in_code(&self) -> &[u64] {
        self.words_in_code.get_or_init(|| {
            self.store.remembered("words in the code", || {
                let mut words = rustc_hash::FxHashSet::default();
                let mut add = |text: &[u8]| {
                    let found = text.split(|byte| !byte.is_ascii_alphabetic()).filter(|word| !word.is_empty());
                    words.extend(found.map(hash));
                };
                // Half of the symbols' text is descriptors, which only repeat the names of classes.
                self.each_symbol(|symbol| {
                    if !symbol.starts_with(b"(") && !symbol.ends_with(b";") {
                        add(symbol);
                    }
                });
                // HotSpot has the literals among its symbols, and rjava only in the heap.
                if self.facts.classes.has_class_fields() {
                    self.each_literal(add);
                }
                let mut words = Vec::from_iter(words);
                words.sort_unstable();
                words
            })
        })
    }

    /// The string records before the heap.
    fn each_symbol(&self, mut visit: impl FnMut(&[u8])) {
        const LONGEST_SYMBOL: u32 = u16::MAX as u32 + 8;
        let mut window = Window::new(&self.source, Window::STREAM);
        let Ok((header, used)) = read::file_header(window.at(0, 64)) else { return };
        let (mut at, end) = (used as u64, self.facts.spans.first().map_or(0, |span| span.start));
        while at < end
            && let Ok((record, _)) = read::record_header(window.at(at, RecordHeader::SIZE))
        {
            let (body, length) = (at + RecordHeader::SIZE as u64, record.length as usize);
            if record.kind == RecordKind::String && record.length <= LONGEST_SYMBOL {
                visit(window.at(body, length).get(header.ids.bytes()..length).unwrap_or_default());
            }
            at = body + length as u64;
        }
    }

    /// The bytes of the literals, in the order of the file.
    fn each_literal(&self, mut visit: impl FnMut(&[u8])) {
        let arrays = self.literals().into_iter().filter_map(|text| self.edges(text).next());
        let mut offsets: Vec<u64> = arrays.map(|(array, _)| self.columns.offset.get(array.index())).collect();
        offsets.sort_unstable();
        offsets.dedup();
        let mut window = Window::new(&self.source, 4096);
        for offset in offsets {
            let bytes = window.at(offset, ObjectHeader::MAX_SIZE + LONGEST);
            if let Ok((header, used)) = read::object_header(bytes, self.classes().ids()) {
                visit(bytes[used..].get(..LONGEST.min(header.body as usize)).unwrap_or_default());
            }
        }
    }

    /// The strings in the classes' pools of constants, and in the code that `+` on strings is linked to.
    fn literals(&self) -> Vec<ObjectId> {
        let statics = self.classes().dumped().flat_map(|(_, class)| &class.statics);
        let pools = statics.filter(|field| field.is_constant_pool()).filter_map(|field| self.at(field.value));
        let (mut pending, mut literals) = (Vec::from_iter(pools), Vec::new());
        while let Some(object) = pending.pop() {
            let class = self.class(object).name.as_str();
            let joins_strings = class.starts_with("java.lang.invoke.BoundMethodHandle$")
                || class.contains("$$StringConcat")
                || class == "java.lang.String[]";
            if class == "java.lang.String" {
                literals.push(object);
            } else if joins_strings {
                let is_new =
                    |&part: &ObjectId| self.parent(part) == Some(object) || self.is_a(part, "java.lang.String");
                pending.extend(self.edges(object).map(|(part, _)| part).filter(is_new));
            }
        }
        literals
    }
}

/// The case of the first letter doesn't count: Netty names a pool after its class, but as a variable.
fn hash(word: &[u8]) -> u64 {
    word.split_first().map_or(0, |(first, rest)| xxh3_64_with_seed(rest, first.to_ascii_lowercase().into()))
}

/// What the threads of one pool have in common: a name up to any request in it, with each number as one `#`.
pub fn name_pattern(name: &str) -> String {
    without_numbers(&without_request(&name.chars().take(LONGEST).collect::<String>(), 0, |_| true))
}

/// A name with each run of digits as one `#`.
pub fn without_numbers(name: &str) -> String {
    let mut pattern: Vec<char> = name.chars().map(|c| if c.is_ascii_digit() { NUMBER } else { c }).collect();
    pattern.dedup_by(|a, b| *a == NUMBER && *b == NUMBER);
    String::from_iter(pattern)
}

fn without_request(name: &str, highest_number: u64, is_known: impl Fn(&str) -> bool) -> String {
    let (mut kept, mut rest, mut numbers) = (String::new(), name, 0);
    while let Some(first) = rest.chars().next() {
        if SEPARATORS.contains(first) {
            kept.push(first);
            rest = &rest[1..];
            continue;
        }
        let (token, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(rest.len()));
        // A word may have a number after it. Any other mix of the two is some id.
        let word = token.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_word = word.bytes().all(|byte| byte.is_ascii_alphabetic()) && !REQUEST_METHODS.contains(&word);
        if token.is_empty() || !(word.is_empty() || is_word && is_known(word)) {
            kept.push(CUT);
            break;
        }
        kept.push_str(word);
        let digits = &token[word.len()..];
        let is_port = digits.len() <= 5 && CONNECTORS.iter().any(|connector| kept.ends_with(connector));
        // The parts of an address or a date are small numbers too.
        let is_part = word.is_empty() && (kept.ends_with('.') || after.starts_with('.'));
        let is_count =
            numbers < MOST_NUMBERS && !is_part && digits.parse().is_ok_and(|number: u64| number <= highest_number);
        numbers += usize::from(is_count);
        if digits.is_empty() || is_count || (is_port && !is_part) {
            kept.push_str(digits);
        } else {
            kept.push(NUMBER);
        }
        rest = after;
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_its_pool_and_loses_its_request() {
        let code = ["http", "nio", "exec", "qtp", "worker", "for", "GET", "reset", "token", "HikariPool", "e", "order"];
        for (name, expected) in [
            ("http-nio-8080-exec-3", "http-nio-8080-exec-3"),
            ("http-nio-8080-exec-3 GET /reset?token=abc", "http-nio-8080-exec-3 *"),
            ("GET /reset?token=abc", "*"),
            ("qtp1529306539-45:/reset", "qtp#-45*"),
            ("worker for alice", "worker for *"),
            ("worker-4e3f9a", "worker-*"),
            ("order-48213-worker-250", "order-#-worker-250"),
            ("worker token=abc", "worker token*"),
            ("worker für", "worker *"),
            ("worker-7-10.1.2.3", "worker-7-#.#.#.#"),
            ("worker-1 41 11 11 11", "worker-1 41 11 # #"),
            ("", ""),
        ] {
            assert_eq!(without_request(name, 300, |word| code.contains(&word)), expected);
        }
    }
}
