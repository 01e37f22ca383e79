//! The Theil-Sen line: the median of the slopes between all pairs of points, which outliers barely move.

pub type Point = (f64, f64);

#[derive(Clone, Copy, Debug)]
pub struct Line {
    pub slope: f64,
    pub intercept: f64,
    /// The ends of the slope's 95% interval.
    pub low: f64,
    pub high: f64,
}

impl Line {
    pub fn at(&self, x: f64) -> f64 {
        self.intercept + self.slope * x
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    if values.is_empty() { 0.0 } else { (values[values.len() / 2] + values[(values.len() - 1) / 2]) / 2.0 }
}

/// `None` unless two points differ in x.
pub fn fit(points: &[Point]) -> Option<Line> {
    let pairs = points.iter().enumerate().flat_map(|(index, a)| points[index + 1..].iter().map(move |b| (a, b)));
    let mut slopes: Vec<f64> = pairs.filter(|(a, b)| b.0 > a.0).map(|(a, b)| (b.1 - a.1) / (b.0 - a.0)).collect();
    slopes.sort_unstable_by(f64::total_cmp);
    let last = slopes.len().checked_sub(1)?;
    // Sen's interval, from the variance of Kendall's statistic.
    let n = points.len() as f64;
    let width = 1.96 * (n * (n - 1.0) * (2.0 * n + 5.0) / 18.0).sqrt();
    let rank = ((slopes.len() as f64 - width) / 2.0).max(0.0) as usize;
    let (low, high) = (slopes[rank.min(last / 2)], slopes[last - rank.min(last / 2)]);
    let slope = median(slopes);
    Some(Line { slope, intercept: median(points.iter().map(|(x, y)| y - slope * x)), low, high })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outliers_do_not_move_the_line() {
        let mut points: Vec<Point> = (0..20).map(|x| (f64::from(x), 7.0 + 3.0 * f64::from(x))).collect();
        (points[3].1, points[18].1) = (900.0, -400.0);
        let line = fit(&points).unwrap();
        assert_eq!((line.slope, line.intercept, line.low, line.high), (3.0, 7.0, 3.0, 3.0));
        assert!(fit(&[(1.0, 1.0), (1.0, 2.0)]).is_none());
    }
}
