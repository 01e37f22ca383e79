//! Turns heap dumps and GC logs into a diagnosis.
//!
//! The modules stand in floors, and each uses only those below it. `tests/floors.rs` holds them to that.
//!
//! ```text
//! cli, explorer, redact       arguments and requests
//! report                      all wording and all pictures
//! diagnosis                   typed evidence in, one verdict out
//! observation                 evidence with no graph, as suspects and sizes
//! analysis, leaks, sql        holders, histograms and queries, as data
//! heap, gclog                 one reader for each kind of file
//! recording, watch            flight recordings, and a running JVM
//! dump, store, graph          the file, its database, and the build of one from the other
//! intake                      folders, archives and pipes, as files of known kinds
//! evidence, settings, ...     what all floors share
//! ```

pub mod analysis;
pub mod cli;
pub mod diagnosis;
pub mod dump;
pub mod evidence;
mod explorer;
mod failure;
pub mod gclog;
pub mod graph;
pub mod heap;
pub mod intake;
pub mod leaks;
mod memory;
pub mod observation;
mod platform;
mod progress;
pub mod recording;
mod redact;
pub mod report;
mod settings;
pub mod snapshots;
pub mod sql;
pub mod store;
mod temporary;
mod timing;
pub mod trend;
mod units;
pub mod watch;

pub use failure::catch;
pub use graph::model::{ObjectId, Reachability};
pub use heap::Heap;
pub use memory::Allocator;
pub use settings::Settings;
