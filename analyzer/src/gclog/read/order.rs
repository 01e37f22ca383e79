//! A log service exports lines newest first. Such a file is turned round before it is read.

use std::io::{self, Cursor, Read};

use crate::gclog::parse::{self, Fact, Item};

/// How much of a file's start is looked at.
const HEAD: u64 = 32 << 10;
/// Turning a file round takes all of it in memory.
const MAX_REVERSED: u64 = 1 << 30;

pub fn oldest_first<'a>(mut reader: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut text = Vec::new();
    // The reader of chunks deals with a file that is cut short.
    let head = (&mut reader).take(HEAD).read_to_end(&mut text);
    if let Err(error) = head {
        return Ok(Box::new(Cursor::new(text).chain(Failing(Some(error)))));
    }
    if !is_newest_first(&text) {
        return Ok(Box::new(Cursor::new(text).chain(reader)));
    }
    if reader.take(MAX_REVERSED).read_to_end(&mut text)? as u64 == MAX_REVERSED {
        return Err(io::Error::other("its lines are newest first, and it has over 1 GB: turn it round with `tac`"));
    }
    // Reversing all and then each line leaves the lines in reverse order.
    text.reverse();
    text.split_mut(|&byte| byte == b'\n' || byte == b'\r').for_each(<[u8]>::reverse);
    Ok(Box::new(Cursor::new(text)))
}

struct Failing(Option<io::Error>);

impl Read for Failing {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}

/// Several JVMs in one file also set the clock back, but each goes forward too, or says that it starts.
fn is_newest_first(head: &[u8]) -> bool {
    let mut items = Vec::new();
    parse::parse(head, &mut items);
    let starts = items.iter().filter(|(_, item)| matches!(item, Item::Fact(Fact::Started(_)))).count();
    let stamps =
        items.iter().filter_map(|(_, item)| if let Item::Event(event) = item { Some(event.stamp) } else { None });
    let times: Vec<f64> = stamps.filter_map(|stamp| stamp.date.map(|date| date.epoch).or(stamp.uptime)).collect();
    let backwards = times.windows(2).filter(|pair| pair[1] < pair[0]).count();
    let forwards = times.windows(2).filter(|pair| pair[1] > pair[0]).count();
    backwards >= 2 && backwards > 4 * forwards && starts < backwards
}
