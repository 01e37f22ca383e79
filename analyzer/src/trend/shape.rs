//! Tells the shape of a series of sizes, such as a GC log's estimates of the live set.
//!
//! A log's axis is bytes allocated, not time: a leak grows with the work done, so on this axis an idle night or a
//! last hour of thrashing doesn't bend it. The series is reduced to a few medians, and curves of each kind
//! (straight, late rise, levelling off) compete for them. The thresholds come from the verdict study.

use super::slope::median;

/// One point of a series.
pub trait Estimate {
    /// Where it lies on the axis.
    fn clock(&self) -> f64;
    fn uptime_s(&self) -> Option<f64>;
    fn bytes(&self) -> u64;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// Level from this step on.
    Flat { from: usize },
    /// Rising, but ever more slowly.
    Flattening,
    /// Rising without let-up from this step on.
    Rising { from: usize },
    /// A rise that might be noise.
    Doubtful,
}

/// How much garbage the estimates include. It varies with the load, so it can fake a rise or hide one.
#[derive(Clone, Copy, PartialEq)]
pub enum Garbage {
    None,
    Some,
    /// A concurrent collector is falling behind.
    Much,
}

/// The medians of one stretch of the series.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// From 0 at the first estimate to 1 at the last.
    pub position: f64,
    pub uptime: Option<f64>,
    pub live: f64,
}

const STEPS: f64 = 24.0;

pub fn steps<E: Estimate>(points: &[E]) -> Vec<Step> {
    let Some((first, last)) = points.first().zip(points.last()) else { return Vec::new() };
    let length = (last.clock() - first.clock()).max(1.0);
    let position = |point: &E| (point.clock() - first.clock()) / length;
    let stretch = |point: &E| (position(point) * STEPS).min(STEPS - 1.0) as usize;
    let step = |points: &[E]| Step {
        position: median(points.iter().map(position)),
        uptime: points.iter().find_map(E::uptime_s).map(|_| median(points.iter().filter_map(E::uptime_s))),
        // Estimates err upwards, so of two the lower is the better.
        live: median(
            points.iter().map(|point| point.bytes() as f64).chain(points.len().is_multiple_of(2).then_some(0.0)),
        ),
    };
    points.chunk_by(|a, b| stretch(a) == stretch(b)).map(step).collect()
}

/// One curve, scaled and shifted to fit by least squares.
#[derive(Clone, Copy)]
struct Fit {
    error: f64,
    /// The scale over its standard error.
    certainty: f64,
    rise: f64,
    /// The rise in the last third.
    late_rise: f64,
    /// Where the curve turns.
    knee: f64,
}

fn fit(steps: &[Step], knee: f64, curve: impl Fn(f64) -> f64) -> Option<Fit> {
    let n = steps.len() as f64;
    let mean_x = steps.iter().map(|step| curve(step.position)).sum::<f64>() / n;
    let mean_y = steps.iter().map(|step| step.live).sum::<f64>() / n;
    let centred = || steps.iter().map(|step| (curve(step.position) - mean_x, step.live - mean_y));
    let spread = Some(centred().map(|(x, _)| x * x).sum::<f64>()).filter(|&spread| spread > 1e-9)?;
    let scale = centred().map(|(x, y)| x * y).sum::<f64>() / spread;
    // No estimate is exact, so a curve gains nothing by passing closer than this.
    let error = centred().map(|(x, y)| (y - scale * x).powi(2)).sum::<f64>() + n * (0.004 * mean_y + 1.0).powi(2);
    Some(Fit {
        error,
        certainty: scale * (spread * (n - 2.0) / error).sqrt(),
        rise: scale * (curve(1.0) - curve(steps[0].position)),
        late_rise: scale * (curve(1.0) - curve(2.0 / 3.0)),
        knee,
    })
}

fn best(fits: impl Iterator<Item = Option<Fit>>) -> Option<Fit> {
    fits.flatten().filter(|fit| fit.rise > 0.0).min_by(|a, b| a.error.total_cmp(&b.error))
}

fn twentieths(range: std::ops::RangeInclusive<u8>) -> impl Iterator<Item = f64> {
    range.map(|count| f64::from(count) / 20.0)
}

/// Flat, then rising.
fn late_rise(steps: &[Step]) -> Option<Fit> {
    let supported =
        |knee: &f64| steps[0].position < *knee && steps.iter().filter(|step| step.position > *knee).count() >= 3;
    best(twentieths(2..=18).filter(supported).map(|knee| fit(steps, knee, |x| (x - knee).max(0.0))))
}

/// A cache that fills at an even pace, one that fills ever more slowly, or a single later step up.
fn levelling_off(steps: &[Step]) -> Option<Fit> {
    let even = twentieths(1..=12).map(|knee| fit(steps, knee, |x| x.min(knee)));
    let slowing = [2.0, 2.5, 3.0, 3.5, 4.0, 5.0, 6.0, 8.0, 12.0]
        .map(|pace: f64| fit(steps, 3.0 / pace, |x| 1.0 - (-pace * x).exp()));
    let ramps = twentieths(2..=14)
        .flat_map(|start| twentieths(3..=15).filter(move |&end| end > start).map(move |end| (start, end)));
    // With a second free parameter, such a curve must fit much better to count as better.
    let later = ramps
        .map(|(start, end)| fit(steps, end, |x| x.clamp(start, end)).map(|fit| Fit { error: fit.error * 2.5, ..fit }));
    best(even.chain(slowing).chain(later))
}

/// A quick warm-up on top of a rise that goes on.
fn warm_up_and_rise(steps: &[Step]) -> Option<Fit> {
    let shapes = twentieths(1..=7).flat_map(|knee| [0.1, 0.2, 0.35, 0.6, 1.0, 2.0].map(|weight| (knee, weight)));
    best(shapes.map(|(knee, weight)| fit(steps, knee, |x| (x / knee).min(1.0) + weight * x)))
}

/// One step up, too near the end to tell whether more will follow.
fn last_step(steps: &[Step]) -> Option<Fit> {
    best(steps.iter().map(|step| step.position).filter(|&at| at > 0.7).map(|at| fit(steps, at, |x| f64::from(x >= at))))
}

/// `least` is the smallest growth, in bytes, that is worth a mention. Needs three steps.
pub fn classify(steps: &[Step], least: f64, garbage: Garbage) -> Shape {
    let Some(straight) = fit(steps, 0.0, |x| x) else { return Shape::Doubtful };
    let level = median(steps.iter().map(|step| step.live));
    // Few points line up by chance, so they must line up better.
    let needed = 3.0 + 12.0 / (steps.len() as f64 - 2.0).powi(2);
    let share = if garbage == Garbage::None { 0.08 } else { 0.16 };
    let matters =
        |rise: f64, certainty: f64| rise > least.max(level * if certainty > 8.0 { share / 2.0 } else { share });
    let holds = |fit: &Fit, margin: f64| fit.certainty > needed + margin && matters(fit.rise, fit.certainty);
    let from = |position: f64| steps.partition_point(|step| step.position < position - 1e-9).min(steps.len() - 2);
    let rising = |knee: f64| Shape::Rising { from: from(knee) };

    // The noisier the series, the less any curve can gain on another, so a smaller gain has to do.
    let gain = if straight.certainty < 6.0 { 0.92 } else { 0.8 };
    let levelling = levelling_off(steps).filter(|fit| fit.error < gain * straight.error && holds(fit, 0.0));
    let rival = levelling.unwrap_or(straight).error;
    // A late rise must reach new heights, and not just come back from a dip.
    let unprecedented = |fit: &Fit| {
        let highest = |steps: &[Step]| steps.iter().map(|step| step.live).fold(0.0, f64::max);
        highest(&steps[steps.len() - 2..]) - highest(&steps[..from(fit.knee)]) > 0.5 * fit.rise
    };
    let late = late_rise(steps)
        .filter(|fit| fit.error < rival.min(0.6 * straight.error) && holds(fit, 2.0) && unprecedented(fit));
    if last_step(steps)
        .is_some_and(|step| holds(&step, 2.0) && step.error < late.map_or(0.5 * rival, |late| 0.8 * late.error))
    {
        return Shape::Doubtful;
    }
    if let Some(late) = late {
        return rising(late.knee);
    }
    let Some(levelling) = levelling else {
        let suspicious = if garbage == Garbage::Much { 1.0 } else { 1.9 };
        return match straight {
            // The end of a warm-up looks straight too, when seen at only a few points.
            _ if holds(&straight, 0.0) && (steps.len() > 5 || straight.rise > 0.35 * level) => rising(0.0),
            Fit { rise, certainty, .. } if certainty > suspicious && rise > least.max(0.6 * share * level) => {
                Shape::Doubtful
            }
            Fit { error, .. } if steps.len() < 5 && (error / steps.len() as f64).sqrt() > least.max(0.08 * level) => {
                Shape::Doubtful
            }
            _ => Shape::Flat { from: 0 },
        };
    };

    let both = warm_up_and_rise(steps).filter(|fit| fit.error < 0.35 * rival && steps.len() >= 8);
    if let Some(both) = both.filter(|fit| matters(fit.late_rise * 2.0, 0.0)) {
        return rising(both.knee);
    }
    // A leak that starts after the warm-up is over.
    let rest = &steps[from(levelling.knee.min(0.5))..];
    if let Some((late, straight)) = late_rise(rest).zip(fit(rest, 0.0, |x| x))
        && late.error < 0.6 * straight.error
        && holds(&late, 3.0)
        && unprecedented(&late)
    {
        return rising(late.knee);
    }
    let plateau = steps.iter().filter(|step| step.position >= levelling.knee.min(0.75) - 1e-9).count();
    if (plateau >= 4 || (plateau == 3 && levelling.knee <= 0.5))
        && (levelling.error < 0.55 * straight.error || levelling.knee <= 0.25)
        && levelling.late_rise < least.max(0.02 * level)
    {
        Shape::Flat { from: from(levelling.knee.min(0.75)) }
    } else {
        Shape::Flattening
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::Reading;

    /// The shape of a curve in megabytes, sampled 60 times with up to 1 MB of noise.
    fn shape(curve: impl Fn(f64) -> f64) -> Shape {
        let mut random = fastrand::Rng::with_seed(1);
        let point = |index: u32| {
            let x = f64::from(index) / 59.0;
            Reading { seconds: x * 1e9, bytes: ((curve(x) + random.f64()) * 1e6) as u64 }
        };
        classify(&steps(&(0..60).map(point).collect::<Vec<_>>()), 1.5e6, Garbage::None)
    }

    #[test]
    fn rises_that_hold() {
        assert_eq!(shape(|x| 50.0 + 10.0 * x), Shape::Rising { from: 0 });
        assert_eq!(shape(|x| 50.0 + 40.0 * (x - 0.5).max(0.0)), Shape::Rising { from: 12 });
        assert_eq!(shape(|x| 50.0 + 8.0 * (x * 5.0).floor()), Shape::Rising { from: 0 });
        assert!(matches!(shape(|x| 400.0 * x.min(0.15) + 20.0 * x), Shape::Rising { from: 2..=5 }));
        assert!(matches!(shape(|x| 400.0 * x.min(0.2) + 60.0 * (x - 0.7).max(0.0)), Shape::Rising { from: 15..=18 }));
    }

    #[test]
    fn rises_that_end() {
        assert_eq!(shape(|_| 50.0), Shape::Flat { from: 0 });
        assert_eq!(shape(|x| 80.0 - 30.0 * x), Shape::Flat { from: 0 });
        assert_eq!(shape(|x| 50.0 + 40.0 * (x * 7.0).fract()), Shape::Flat { from: 0 });
        assert_eq!(shape(|x| 50.0 + 100.0 * x.min(0.25)), Shape::Flat { from: 6 });
        assert!(matches!(shape(|x| if x < 0.6 { 50.0 } else { 80.0 }), Shape::Flat { from: 14..=16 }));
        assert_eq!(shape(|x| if x < 0.88 { 50.0 } else { 70.0 }), Shape::Doubtful);
        assert_eq!(shape(|x| 90.0 - 60.0 * (-2.5 * x).exp()), Shape::Flattening);
    }
}
