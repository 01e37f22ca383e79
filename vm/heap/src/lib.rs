//! The Java heap: object layout, spaces, barriers and collectors. It knows nothing of Java classes
//! or threads: objects are described by [`Shape`]s, and roots come from a [`Host`].
//!
//! ```text
//! | old generation ...          | Eden ...        | survivor 0 | survivor 1 |
//! ```
//!
//! The old generation lies lowest, so that one comparison tells a young object, and a full
//! collection slides every survivor down into it.

mod arena;
pub mod barrier;
mod birth;
mod buffer;
mod cards;
mod compact;
mod concurrent;
mod guard;
mod heap;
mod mark;
mod mark_bitmap;
pub mod memory;
pub mod metadata;
pub mod object;
mod old;
mod policy;
mod processor;
mod reach;
mod references;
mod scavenge;
pub mod shape;
mod space;
mod tlab;
mod verify;
mod workers;

pub use birth::Birth;
pub use compact::Phase;
pub use guard::NoCollection;
pub use heap::{Collection, Exhausted, Extent, Heap, Host, Observer, SpaceUsage, Stacks, Usage};
pub use object::{ObjectRef, Slot};
pub use policy::{AgeTable, Config};
pub use references::Processed;
pub use shape::{ClassRoot, Life, Lifespan, Shape, ShapeKind, Strength};
pub use tlab::Tlab;
