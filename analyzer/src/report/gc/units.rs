//! The units of the report, for figures that are estimates and so not whole numbers.

pub use crate::units::{rate, seconds};

pub fn bytes(count: f64) -> String {
    crate::units::bytes(count as u64)
}
