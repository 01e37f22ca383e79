//! From a file to the records in it: decompression, damage, classes and their sizes. No graph yet.

pub mod census;
pub mod classes;
pub mod frames;
pub mod gzip;
pub mod items;
pub mod layout;
pub mod outline;
pub mod source;
