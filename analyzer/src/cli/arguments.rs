//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use super::options::{HistogramOptions, LogOptions, Reading};
use super::watch::WatchOptions;

/// Finds memory leaks in the heap dumps and GC logs of any JVM.
///
/// Given files and no command, it prints the leak report.
#[derive(Parser)]
#[command(name = "rjvm-analyze", version, arg_required_else_help = true, subcommand_negates_reqs = true)]
#[command(after_help = "Examples:
  rjvm-analyze java_pid1234.hprof gc.log
  rjvm-analyze monday.hprof tuesday.hprof -o report.html
  rjvm-analyze app.hprof --fail-on-leak --format json")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Heap dumps, GC logs, recordings, class histograms, NMT output, smaps, thread dumps and hs_err files in any mix,
    /// also in folders and archives; - is standard input
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Exit with status 1 if a leak is found
    #[arg(long)]
    pub fail_on_leak: bool,
    /// A holder that you know of, which is no leak, as Class.field; may be repeated
    #[arg(long, global = true, value_name = "HOLDER")]
    pub accept: Vec<String>,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub logs: LogOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// The format [default: by the extension of -o, else text]
    #[arg(long, global = true, value_enum)]
    pub format: Option<Format>,
    /// Write to FILE
    #[arg(short = 'o', long = "output", global = true, value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Show N rows of each list; 0 is all
    #[arg(long, global = true, value_name = "N")]
    pub top: Option<usize>,
    /// Show heap contents in the report and in `waste`; they may be secrets
    #[arg(long, global = true)]
    pub show_values: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    #[value(alias = "md")]
    Markdown,
    Json,
    #[value(alias = "htm")]
    Html,
    /// Graphviz, for `paths`
    #[value(alias = "gv")]
    Dot,
}

#[derive(Subcommand)]
pub enum Command {
    /// The leak report, from a running JVM
    #[command(
        after_help = "Examples:\n  rjvm-analyze watch 1234\n  rjvm-analyze watch 1234 --for 5m --dump -o report.html"
    )]
    Watch(WatchOptions),
    /// Objects and bytes by class, package or loader
    #[command(after_help = "Example:\n  rjvm-analyze histogram app.hprof --by package --sort retained")]
    Histogram {
        /// A heap dump
        dump: PathBuf,
        #[command(flatten)]
        options: HistogramOptions,
    },
    /// The dominator tree, from the top or from an object
    #[command(after_help = "Example:\n  rjvm-analyze dominators app.hprof 0x7ff000a8 --depth 5")]
    Dominators {
        /// A heap dump
        dump: PathBuf,
        /// An object's address, or its id in SQL
        id: Option<String>,
        /// Levels to show; below the first, only objects that retain 1% of the whole
        #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=100))]
        depth: u16,
    },
    /// Paths from GC roots to an object, or merged for a class
    #[command(
        after_help = "Examples:\n  rjvm-analyze paths app.hprof com.acme.Session\n  rjvm-analyze paths app.hprof 0x7ff000a8 -o paths.dot"
    )]
    Paths {
        /// A heap dump
        dump: PathBuf,
        /// An object's address or its id in SQL, or a class's name
        target: String,
    },
    /// An object's fields, contents and referrers
    #[command(after_help = "Example:\n  rjvm-analyze object app.hprof 0x7ff000a8")]
    Object {
        /// A heap dump
        dump: PathBuf,
        /// An object's address or its id in SQL, or a class's name for its statics
        id: String,
    },
    /// Every byte by how strongly it is held, and the roots by kind
    #[command(after_help = "Example:\n  rjvm-analyze reachability app.hprof --top 5")]
    Reachability {
        /// A heap dump
        dump: PathBuf,
    },
    /// Objects that wait for finalization, and what the finalizer thread is doing
    #[command(after_help = "Example:\n  rjvm-analyze finalizers app.hprof")]
    Finalizers {
        /// A heap dump
        dump: PathBuf,
    },
    /// Stacks, with what each local retains
    #[command(after_help = "Example:\n  rjvm-analyze threads app.hprof --top 0")]
    Threads {
        /// A heap dump
        dump: PathBuf,
    },
    /// Class loaders, duplicate classes, and what pins each loader
    #[command(after_help = "Example:\n  rjvm-analyze loaders app.hprof")]
    Loaders {
        /// A heap dump
        dump: PathBuf,
    },
    /// Duplicates, empty and sparse collections, and boxing, by owning field
    #[command(after_help = "Example:\n  rjvm-analyze waste app.hprof --show-values")]
    Waste {
        /// A heap dump
        dump: PathBuf,
    },
    /// Live bytes by allocation site, in a dump that records them
    #[command(after_help = "Example:\n  rjvm-analyze sites app.hprof")]
    Sites {
        /// A heap dump
        dump: PathBuf,
    },
    /// What grew between two dumps, and under which owner
    #[command(after_help = "Example:\n  rjvm-analyze compare monday.hprof tuesday.hprof")]
    Compare {
        /// The earlier heap dump
        old: PathBuf,
        /// The later one
        new: PathBuf,
    },
    /// Query the tables classes, objects, refs, roots and sites
    #[command(after_help = "Example:\n  rjvm-analyze sql app.hprof 'SELECT kind, count(*) FROM roots GROUP BY kind'")]
    Sql {
        /// A heap dump
        dump: PathBuf,
        /// One SELECT statement, in SQLite's dialect
        query: String,
    },
    /// Write the SQL tables as plain rows, for any SQLite client
    #[command(after_help = "Example:\n  rjvm-analyze export app.hprof -o app.sqlite")]
    Export {
        /// A heap dump
        dump: PathBuf,
    },
    /// Copy a dump with the same graph and no secrets
    #[command(after_help = "Example:\n  rjvm-analyze redact app.hprof -o shareable.hprof.gz")]
    Redact {
        /// A heap dump
        dump: PathBuf,
    },
    /// Explore in a browser
    #[command(
        after_help = "Example, through a tunnel:\n  ssh -L 7000:127.0.0.1:7000 server rjvm-analyze serve app.hprof --port 7000"
    )]
    Serve {
        /// Heap dumps and GC logs in any mix, also in folders and archives; - is standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// The port on 127.0.0.1 [default: any free one]
        #[arg(long, default_value_t = 0, hide_default_value = true)]
        port: u16,
    },
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  rjvm-analyze completions bash > /etc/bash_completion.d/rjvm-analyze")]
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(after_help = "Example:\n  rjvm-analyze man /usr/local/share/man/man1")]
    Man { folder: PathBuf },
}

impl Arguments {
    /// The first file that the command reads.
    pub fn first_input(&self) -> Option<&PathBuf> {
        use Command::*;
        match &self.command {
            None => self.files.first(),
            Some(Serve { files, .. }) => files.first(),
            Some(Watch(_) | Completions { .. } | Man { .. }) => None,
            Some(
                Histogram { dump, .. }
                | Dominators { dump, .. }
                | Paths { dump, .. }
                | Object { dump, .. }
                | Reachability { dump }
                | Finalizers { dump }
                | Threads { dump }
                | Loaders { dump }
                | Waste { dump }
                | Sites { dump }
                | Compare { old: dump, .. }
                | Sql { dump, .. }
                | Export { dump }
                | Redact { dump },
            ) => Some(dump),
        }
    }
}
