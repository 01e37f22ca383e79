//! The options that lower floors take, as the command line spells them.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::de::DeserializeOwned;

use crate::analysis::histogram::{self, Grouping, Order};
use crate::gclog::{self, Moment};
use crate::{Reachability, Settings};

#[derive(Args)]
#[command(next_help_heading = "Reading dumps")]
pub struct Reading {
    /// Your own code is in PACKAGE, where the guess is wrong; may be repeated
    #[arg(long, global = true, value_name = "PACKAGE")]
    app: Vec<String>,
    /// Put the database and temporary files in DIR, not beside the dump
    #[arg(long, global = true, value_name = "DIR")]
    pub work_dir: Option<PathBuf>,
    /// Spill to disk to stay within SIZE, such as 512m [default: what the machine or the container has free]
    #[arg(long, global = true, value_name = "SIZE", value_parser = size)]
    pub max_memory: Option<u64>,
    /// Read dump number N of a file that holds several
    #[arg(long, global = true, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    dump_number: u16,
}

impl Reading {
    pub fn settings(&self, limit: u64) -> Settings {
        Settings {
            work_dir: self.work_dir.clone(),
            max_memory: Some(limit),
            dump_number: self.dump_number,
            app: self.app.clone(),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "GC logs")]
pub struct LogOptions {
    /// The JVM's -Xmx, such as 4g, for a log that has lost its header
    #[arg(long, value_name = "SIZE", value_parser = heap_size)]
    max_heap: Option<u64>,
    /// Ignore what came before this uptime (90s, 15m, 2h) or date (2025-03-01T14:00)
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,
    /// Ignore what came after this uptime or date
    #[arg(long, value_name = "TIME")]
    until: Option<Moment>,
    /// Write every pause, concurrent cycle and stall to this CSV file
    #[arg(long, value_name = "FILE", visible_alias = "csv")]
    events: Option<PathBuf>,
}

impl LogOptions {
    pub fn options(&self) -> gclog::Options {
        gclog::Options { max_heap: self.max_heap, since: self.since, until: self.until, events: self.events.clone() }
    }
}

#[derive(Args)]
pub struct HistogramOptions {
    /// What a row stands for
    #[arg(long, default_value = "class", value_parser = one_of::<Grouping>(&["class", "package", "loader"]))]
    by: Grouping,
    /// The column to sort by
    #[arg(long, default_value = "shallow", value_parser = one_of::<Order>(&["shallow", "retained", "objects", "name"]))]
    sort: Order,
    /// Only rows whose name contains TEXT
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Only objects of this reachability
    #[arg(long, conflicts_with = "shallow", value_parser = one_of::<Reachability>(&Reachability::ALL.map(Reachability::name)))]
    reachability: Option<Reachability>,
    /// Skip the graph and the retained sizes, and write no database
    #[arg(long)]
    pub shallow: bool,
}

impl HistogramOptions {
    pub fn options(&self) -> histogram::Options {
        let Self { by, sort, reachability, shallow, .. } = *self;
        histogram::Options { by, sort, filter: self.filter.clone(), reachability, shallow }
    }
}

/// An enum, by the names that the JSON has for it.
fn one_of<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    names: &[&'static str],
) -> impl TypedValueParser<Value = T> + use<T> {
    PossibleValuesParser::new(names.iter().copied()).try_map(|name| serde_json::from_value(name.into()))
}

/// As `-Xmx` takes them, also with `B` or `iB` after the unit.
fn size(text: &str) -> Result<u64, parse_size::Error> {
    parse_size::Config::new().with_binary().parse_size(text)
}

fn heap_size(text: &str) -> Result<u64, &'static str> {
    size(text).ok().filter(|&bytes| bytes >= 1 << 20).ok_or("expected a size of at least 1m, such as 512m or 4g")
}
