//! A series of bounded length.

pub trait Merge {
    /// Takes in a neighbour that came later.
    fn merge(&mut self, later: &Self);
}

/// Keeps every value until there are `LIMIT`, and from then on one for each stretch of the axis. Thinning by
/// position rather than by count keeps a quiet day from vanishing beside a minute of frantic collections.
pub struct Thinned<T, const LIMIT: usize> {
    /// Each value with the position at which its stretch starts.
    values: Vec<(f64, T)>,
    width: f64,
}

impl<T, const LIMIT: usize> Default for Thinned<T, LIMIT> {
    fn default() -> Self {
        Thinned { values: Vec::new(), width: f64::NEG_INFINITY }
    }
}

impl<T: Merge, const LIMIT: usize> Thinned<T, LIMIT> {
    /// Positions must not decrease.
    pub fn push(&mut self, position: f64, value: T) {
        if let Some((start, last)) = self.values.last_mut()
            && position - *start <= self.width
        {
            return last.merge(&value);
        }
        self.values.push((position, value));
        if self.values.len() > LIMIT {
            let width = (position - self.values[0].0).max(0.0) / (LIMIT / 2) as f64;
            self.width = width;
            self.values.dedup_by(|(position, later), (start, kept)| {
                let near = *position - *start <= width;
                if near {
                    kept.merge(later);
                }
                near
            });
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.values.iter().map(|(_, value)| value)
    }
}
