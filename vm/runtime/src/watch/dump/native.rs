//! What a dump says of memory outside the heap. [`rjvm_hprof::native`] has the format.

use rjvm_hprof::native::Process;

use super::names::Tables;
use crate::model::memory::sites::{self, history::History};
use crate::watch::process;
use crate::watch::process::blocks::{self, LiveSite};
use crate::watch::process::mappings::Mappings;

/// The part that takes long to find out, and needs no pause.
pub struct Survey {
    mappings: Mappings,
    process: Process,
}

impl Survey {
    /// There is none if native memory is not tracked.
    pub fn take(is_near_limit: bool) -> Option<Survey> {
        let mappings = rjvm_malloc::is_on().then(Mappings::read)?;
        Some(Survey { process: Process { is_near_limit, ..process::describe(&mappings) }, mappings })
    }
}

pub struct NativeMemory {
    process: Process,
    sites: Vec<LiveSite>,
    history: History,
}

impl NativeMemory {
    /// In the pause, so that the blocks agree with the objects that own them.
    pub fn take(survey: &Survey) -> NativeMemory {
        let sites = blocks::by_site(&survey.mappings);
        NativeMemory { process: survey.process.clone(), sites, history: sites::native::lock().history.clone() }
    }

    /// The frames of each trace.
    pub fn traces<'a>(&'a self, tables: &mut Tables<'a>) -> Vec<Vec<u64>> {
        let mut traces = vec![vec![tables.made_up_frame(self.process.to_string())]];
        for site in &self.sites {
            let mut frames: Vec<u64> = site.stack.iter().map(|place| tables.frame(place)).collect();
            frames.push(tables.made_up_frame(site.blocks.to_string()));
            traces.push(frames);
        }
        traces.extend(tables.history(&self.history));
        traces
    }
}
