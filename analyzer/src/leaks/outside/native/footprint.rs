//! What an rjava dump records of the process as a whole, in the terms of evidence.

use rjvm_hprof::native::{self, Process};

use crate::evidence::{Footprint, Limit, LimitKind, Part, Pressure, Reading, THREAD_BYTES};

fn part(recorded: native::Part) -> Option<Part> {
    Some(match recorded {
        native::Part::Heap => Part::Heap,
        native::Part::Metaspace => Part::Metaspace,
        native::Part::Code => Part::Code,
        native::Part::Stacks => Part::Stacks,
        native::Part::Collector => Part::Collector,
        native::Part::Vm => Part::Vm,
        native::Part::Direct => Part::Direct,
        native::Part::Libraries => Part::Libraries,
        native::Part::Allocator => Part::Allocator,
        native::Part::Files => Part::MappedFiles,
        native::Part::Other => return None,
    })
}

pub fn of(process: &Process) -> Footprint {
    let mut footprint = Footprint {
        limit: process.limit.map(|limit| Limit {
            bytes: limit.bytes,
            set_by: if limit.is_container { LimitKind::Container } else { LimitKind::MaxRam },
        }),
        pressure: process.is_near_limit.then_some(Pressure::Crowded),
        ..Footprint::default()
    };
    for reading in &process.readings {
        let seconds = reading.uptime_ms as f64 / 1e3;
        footprint.uptime_s = Some(seconds);
        footprint.record_resident(Reading { seconds, bytes: reading.resident_bytes });
        footprint.threads.push(Reading { seconds, bytes: reading.threads.saturating_mul(THREAD_BYTES) });
        for recorded in native::Part::ALL {
            if let Some(part) = part(recorded) {
                let portion = footprint.record(part, Reading { seconds, bytes: reading.parts[recorded] });
                portion.limit_bytes = Some(process.part_limits[recorded]).filter(|&limit| limit > 0);
            }
        }
    }
    footprint
}
