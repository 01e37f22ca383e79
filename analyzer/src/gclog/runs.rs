//! Deals events out to JVM runs: splits a log where the JVM restarted, and joins the files of a rotated set.

use std::collections::HashMap;

use super::assemble::{self, Assembler};
use super::csv::EventFile;
use super::event::{Collector, Event, Kind, Signs, Stamp, Usage, cause};
use super::figures::{Figures, Jvm};
use super::parse::{Fact, Item, Writer};
use super::report::{GrowingSite, RunReport, Unread};
use super::words::Causes;
use super::{Error, Moment, Options};

/// More JVM runs than this in one report are refused: each costs memory, and nobody can read them.
const MAX_RUNS: usize = 5000;

pub struct Runs<'a> {
    options: &'a Options,
    csv: Option<&'a mut EventFile>,
    runs: Vec<Run>,
    file: String,
    /// The JVMs that write to the current file. The one that wrote last is kept out of the map, for speed.
    stream: (Writer, Stream),
    others: HashMap<Writer, Stream>,
    /// Unread lines of files that held no run.
    stray: Unread,
    causes: Causes,
}

/// What one JVM is writing to the current file.
#[derive(Default)]
struct Stream {
    run: Option<usize>,
    /// What was said since the last event. It may describe the next run, which only the next event shows.
    header: Option<Header>,
    assembler: Assembler,
    /// `System.gc()` was called, and no event has been put down to that yet.
    is_requested: bool,
    container: Option<String>,
}

#[derive(Default)]
struct Header {
    started: Option<Stamp>,
    rotated: bool,
    signs: Signs,
    max_heap: Option<u64>,
    max_metaspace: Option<u64>,
    region_size: Option<u64>,
    metaspace: Option<Usage>,
    unread: Unread,
}

#[derive(Default)]
struct Run {
    jvm: Jvm,
    writer: Writer,
    region_size: Option<u64>,
    last: Stamp,
    uptime_before_last: Option<f64>,
    last_id: Option<u32>,
    /// The heap after the last event that had sizes.
    last_after: Option<u64>,
    events: u64,
    first_clock: Option<f64>,
    /// A full collection that may turn out to lie inside the next event.
    held: Option<Event>,
    /// The most that any site has grown, and whether the list being read is left out.
    most_growth: u64,
    skips_sites: bool,
    state: State,
}

enum State {
    Open(Box<Figures>),
    /// `None` where nothing fell between `--since` and `--until`.
    Closed(Option<Box<RunReport>>),
}

impl Default for State {
    fn default() -> Self {
        State::Open(Box::default())
    }
}

impl<'a> Runs<'a> {
    pub fn new(options: &'a Options, csv: Option<&'a mut EventFile>) -> Self {
        let (stream, others, stray, causes) = Default::default();
        Runs { options, csv, runs: Vec::new(), file: String::new(), stream, others, stray, causes }
    }

    pub fn begin_file(&mut self, name: &str) {
        self.file = name.replace(char::is_control, "?");
    }

    pub fn end_file(&mut self, truncated: bool) -> Result<(), Error> {
        if truncated {
            self.header().unread.add("(the compressed file is cut short here)");
        }
        let mut streams: Vec<_> = self.others.drain().chain([std::mem::take(&mut self.stream)]).collect();
        streams.sort_by_key(|(writer, _)| *writer);
        for stream in streams {
            self.stream = stream;
            self.end_header()?;
        }
        // The assembler stays, since rotation can cut a record in two.
        self.stream.1.run = None;
        Ok(())
    }

    pub fn take(&mut self, writer: Writer, item: &mut Item) -> Result<(), Error> {
        // Lines with no decorators, such as the program's own, go with the JVM that wrote last.
        if writer != self.stream.0 && (writer != 0 || matches!(item, Item::Event(_))) {
            let stream = self.others.remove(&writer).unwrap_or_default();
            let (previous, stream) = std::mem::replace(&mut self.stream, (writer, stream));
            self.others.insert(previous, stream);
            if self.others.len() > MAX_RUNS {
                return Err(Error::TooManyRuns(MAX_RUNS));
            }
        }
        match item {
            Item::Event(event) => return self.event(event),
            Item::Detail(id, detail) => self.stream.1.assembler.add(*id, *detail),
            Item::Fact(fact) => return self.fact(*fact),
            Item::Site(stamp, rank, site) => self.growing_site(stamp, *rank, site),
            Item::Unread(line) => self.header().unread.add(line),
            Item::Container(name) => {
                if let Some(index) = self.stream.1.run {
                    self.runs[index].jvm.container = Some(name.clone());
                }
                self.stream.1.container = Some(std::mem::take(name));
            }
        }
        Ok(())
    }

    /// The reports, oldest first, and the unread lines if there is no run to show them with.
    pub fn finish(mut self) -> Result<(Vec<RunReport>, Unread), Error> {
        if let Some(last) = self.runs.iter_mut().rfind(|run| matches!(run.state, State::Open(_))) {
            last.jvm.unread.append(std::mem::take(&mut self.stray));
        }
        (0..self.runs.len()).try_for_each(|index| self.close(index))?;
        if self.runs.iter().all(|run| run.jvm.origin_date.is_some()) {
            let start = |run: &Run| run.jvm.origin_date.map_or(0.0, |date| date.epoch);
            self.runs.sort_by(|a, b| start(a).total_cmp(&start(b)));
        }
        let any_run = !self.runs.is_empty();
        let reports =
            self.runs.into_iter().filter_map(|run| if let State::Closed(report) = run.state { report } else { None });
        let reports: Vec<_> = reports.map(|report| *report).collect();
        if any_run && reports.is_empty() {
            return Err(Error::EmptyWindow);
        }
        Ok((reports, self.stray))
    }

    fn header(&mut self) -> &mut Header {
        self.stream.1.header.get_or_insert_default()
    }

    /// Each list replaces the one before, unless it is of trifles: in a full heap the leak itself no longer grows.
    fn growing_site(&mut self, stamp: &Stamp, rank: u64, site: &GrowingSite) {
        const MOST: usize = 20;
        let Some(index) = self.stream.1.run else { return };
        let Run { jvm, most_growth, skips_sites, .. } = &mut self.runs[index];
        let uptime_s = jvm.uptime(stamp);
        let after = |moment: Option<Moment>| moment?.until(stamp, uptime_s);
        if after(self.options.since).is_some_and(|after| after < 0.0) || after(self.options.until) > Some(0.0) {
            return;
        }
        if rank == 1 {
            *most_growth = site.growth_bytes.max(*most_growth);
            *skips_sites = site.growth_bytes < *most_growth / 50;
            jvm.growing_sites.retain(|_| *skips_sites);
        }
        if !*skips_sites && jvm.growing_sites.len() < MOST {
            jvm.growing_sites.push(GrowingSite { uptime_s, ..site.clone() });
        }
    }

    fn fact(&mut self, fact: Fact) -> Result<(), Error> {
        match fact {
            Fact::Started(_) if self.header().rotated => self.header().rotated = false,
            Fact::Started(stamp) => {
                // ZGC gives its maximum heap before it names itself.
                let max_heap = self.header().max_heap;
                self.end_header()?;
                self.stream.1.assembler = Assembler::default();
                *self.header() = Header { started: Some(stamp), max_heap, ..Header::default() };
            }
            Fact::Requested => self.stream.1.is_requested = true,
            Fact::Rotated => self.header().rotated = true,
            Fact::Collector(signs) => self.header().signs |= signs,
            Fact::MaxHeap(bytes) => self.header().max_heap = Some(bytes),
            Fact::MaxMetaspace(bytes) => self.header().max_metaspace = Some(bytes),
            Fact::RegionSize(bytes) => self.header().region_size = Some(bytes),
            Fact::Metaspace(usage) => self.header().metaspace = Some(usage),
            Fact::OutOfMemory(_) | Fact::Exited => {
                if self.stream.1.header.as_ref().is_some_and(|header| header.started.is_some()) {
                    self.end_header()?;
                }
                if let Some(index) = self.stream.1.run {
                    let jvm = &mut self.runs[index].jvm;
                    jvm.exited |= matches!(fact, Fact::Exited);
                    if let Fact::OutOfMemory(memory) = fact {
                        jvm.out_of_memory_errors += 1;
                        // One error often sets off others.
                        jvm.out_of_memory.get_or_insert(memory);
                    }
                }
            }
        }
        Ok(())
    }

    /// Settles a header that no event follows. If it began a run, that run never collected.
    fn end_header(&mut self) -> Result<(), Error> {
        let Some(header) = self.stream.1.header.take() else { return Ok(()) };
        match (header.started, self.stream.1.run) {
            (Some(stamp), _) => {
                let index = self.start_run(&stamp)?;
                self.runs[index].describe(header);
            }
            (None, Some(index)) => {
                let jvm = &mut self.runs[index].jvm;
                // A unified log gives this limit only when it is reached, after the last collection.
                jvm.max_metaspace = jvm.max_metaspace.or(header.max_metaspace);
                jvm.unread.append(header.unread);
            }
            (None, None) => self.stray.append(header.unread),
        }
        Ok(())
    }

    fn event(&mut self, event: &mut Event) -> Result<(), Error> {
        self.causes.vet(&mut event.cause);
        // A cycle has several pauses, and may have two cleanups. The first event that frees memory stands for it.
        if event.kind != Kind::Phase && std::mem::take(&mut self.stream.1.is_requested) {
            event.cause = cause(b"System.gc()");
        }
        let started = self.stream.1.header.as_ref().and_then(|header| header.started);
        let index = match (started, self.stream.1.run) {
            (Some(stamp), _) => self.start_run(if stamp.clock().is_some() { &stamp } else { &event.stamp })?,
            (None, Some(index)) if !self.runs[index].restarts_at(event) => index,
            (None, None) if let Some(index) = self.continued_run(event) => {
                self.runs[index].jvm.files.push(self.file.clone());
                *self.stream.1.run.insert(index)
            }
            (None, _) => self.start_run(&event.stamp)?,
        };
        let run = &mut self.runs[index];
        if self.stream.1.header.is_some()
            && let Some(header) = self.stream.1.header.take()
        {
            event.metaspace = event.metaspace.or(header.metaspace);
            run.describe(header);
        }
        self.stream.1.assembler.complete(event, run.region_size);
        run.advance(event);
        if run.held.is_some()
            && let Some(full) = run.held.take()
        {
            if assemble::encloses(event, &full) {
                (event.kind, event.trouble) = (Kind::Full, event.trouble | full.trouble);
            } else {
                self.count(index, &mut { full })?;
            }
        }
        if event.kind == Kind::Full && event.id.is_some() {
            self.runs[index].held = Some(*event);
            return Ok(());
        }
        self.count(index, event)
    }

    fn count(&mut self, index: usize, event: &mut Event) -> Result<(), Error> {
        let run = &mut self.runs[index];
        let State::Open(figures) = &mut run.state else { return Ok(()) };
        let uptime = run.jvm.uptime(&event.stamp);
        for (moment, sign) in [(self.options.since, -1.0), (self.options.until, 1.0)] {
            let Some(moment) = moment else { continue };
            match moment.until(&event.stamp, uptime) {
                Some(seconds) if seconds * sign <= 0.0 => {}
                // A record whose stamp was garbled goes with the one before it.
                None if let Some(seconds) = moment.until(&run.last, run.jvm.uptime(&run.last)) => {
                    if seconds * sign > 0.0 {
                        return Ok(());
                    }
                }
                None => return Err(Error::NoSuchClock(self.file.clone())),
                Some(_) => {
                    run.jvm.cut_short |= sign > 0.0;
                    return Ok(());
                }
            }
        }
        event.complete_generations();
        figures.add(event, uptime);
        self.csv.as_mut().map_or(Ok(()), |csv| csv.write(index + 1, uptime, event))
    }

    fn start_run(&mut self, first: &Stamp) -> Result<usize, Error> {
        if let Some(previous) = self.stream.1.run {
            self.close(previous)?;
        }
        if self.runs.len() == MAX_RUNS {
            return Err(Error::TooManyRuns(MAX_RUNS));
        }
        let mut jvm = Jvm::new(self.runs.len() + 1, self.file.clone(), first);
        jvm.container.clone_from(&self.stream.1.container);
        self.runs.push(Run { jvm, writer: self.stream.0, ..Run::default() });
        Ok(*self.stream.1.run.insert(self.runs.len() - 1))
    }

    fn close(&mut self, index: usize) -> Result<(), Error> {
        if let Some(mut full) = self.runs[index].held.take() {
            self.count(index, &mut full)?;
        }
        let run = &mut self.runs[index];
        if let State::Open(figures) = &mut run.state {
            let windowed = self.options.since.is_some() || self.options.until.is_some();
            let wanted = !(windowed && figures.is_empty());
            run.state = State::Closed(wanted.then(|| Box::new(figures.report(&run.jvm, self.options))));
        }
        Ok(())
    }

    /// The run of an earlier file that this file, which starts with `event` and no header, goes on with.
    fn continued_run(&self, event: &Event) -> Option<usize> {
        let candidates = self.runs.iter().enumerate().filter(|(_, run)| {
            matches!(run.state, State::Open(_))
                && run.writer == self.stream.0
                && run.jvm.files.last() != Some(&self.file)
        });
        let fits = candidates.filter_map(|(index, run)| Some((run.distance_to(event, &self.file)?, index)));
        fits.min_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal)).map(|(_, index)| index)
    }
}

/// A file's name without what rotation and compression add to it.
fn set_name(mut file: &str) -> &str {
    while let Some((stem, suffix)) = file.rsplit_once('.')
        && (matches!(suffix, "gz" | "current") || suffix.bytes().all(|byte| byte.is_ascii_digit()))
    {
        file = stem;
    }
    file
}

impl Run {
    fn describe(&mut self, header: Header) {
        let jvm = &mut self.jvm;
        jvm.signs |= header.signs;
        jvm.seen_from_start |= header.started.is_some();
        jvm.max_heap = header.max_heap.or(jvm.max_heap);
        jvm.max_metaspace = header.max_metaspace.or(jvm.max_metaspace);
        jvm.unread.append(header.unread);
        self.region_size = header.region_size.or(self.region_size);
    }

    fn advance(&mut self, event: &Event) {
        self.jvm.signs |= event.signs;
        self.jvm.exited = false;
        self.events += 1;
        self.last_after = event.heap.map(|heap| heap.after).or(self.last_after);
        self.last_id = event.id.max(self.last_id);
        self.first_clock = self.first_clock.or(event.stamp.clock());
        if event.stamp.uptime.is_some() {
            self.uptime_before_last = std::mem::replace(&mut self.last.uptime, event.stamp.uptime);
        }
        self.last.date = event.stamp.date.or(self.last.date);
    }

    fn restarts_at(&self, event: &Event) -> bool {
        match (event.stamp.uptime, self.last.uptime) {
            // Threads log slightly out of order, and digits that the program printed can inflate one stamp.
            (Some(now), Some(last)) => {
                now < last * 0.9 - 0.05 && self.uptime_before_last.is_none_or(|before| now < before)
            }
            _ => event.id == Some(0) && self.last_id > Some(1) && matches!(event.kind, Kind::Young | Kind::Full),
        }
    }

    /// Whether this JVM, by its collector and its heap, could have written `event`. `is_adjacent` says that no
    /// collection lies between.
    fn could_log(&self, event: &Event, is_adjacent: bool) -> bool {
        // These share their generations, so one record may name either.
        let family = |collector| match collector {
            Collector::ParNew | Collector::Cms => Collector::Serial,
            other => other,
        };
        let (own, its) = (self.jvm.signs.collector().map(family), event.signs.collector().map(family));
        let is_regional = |collector| matches!(collector, Some(Collector::G1 | Collector::Zgc | Collector::Shenandoah));
        let is_other_collector = match its {
            Some(its) => own.is_some_and(|own| own != its),
            // Only a collector with an Eden of one piece fails to allocate in it.
            None => is_regional(own) && event.kind == Kind::Young && event.cause.as_str() == "Allocation Failure",
        };
        let heap_fits = event.heap.is_none_or(|heap| {
            let has_shrunk = is_adjacent
                && event.kind.is_pause()
                && !is_regional(own)
                && own != Some(Collector::Serial)
                && self.last_after.is_some_and(|after| heap.before < after / 2);
            self.jvm.max_heap.is_none_or(|most| heap.capacity <= most + most / 16) && !has_shrunk
        });
        !self.jvm.exited && !is_other_collector && heap_fits
    }

    /// How badly another file that starts with `event` fits the end of this run, or `None` if it can't follow it.
    fn distance_to(&self, event: &Event, file: &str) -> Option<(bool, f64)> {
        let ids = event.id.zip(self.last_id).map(|(next, last)| i64::from(next) - i64::from(last));
        let gap = event.stamp.clock().zip(self.last.clock()).map(|(next, last)| next - last);
        if !self.could_log(event, ids == Some(1))
            || ids.is_some_and(|step| step < -8)
            || gap.is_some_and(|gap| gap < -0.05)
        {
            return None;
        }
        let same_set = self.jvm.files.last().is_some_and(|last| set_name(last) == set_name(file));
        // Files of other names must go on at the run's own pace, with no collection missing.
        let pace = || Some((self.last.clock()? - self.first_clock?) / self.events as f64);
        let is_next = ids.is_none_or(|step| step <= 2);
        let follows = match (event.stamp.jvm_start(), self.last.jvm_start()) {
            // The two clocks drift apart as the wall clock is corrected.
            (Some(a), Some(b)) if same_set => {
                (a - b).abs() < 2.0 + gap.unwrap_or(0.0) * 1e-3 || (ids.is_some() && is_next)
            }
            (Some(a), Some(b)) => {
                (a - b).abs() < 0.05 + gap.unwrap_or(0.0) * 1e-3 || ((a - b).abs() < 2.0 && ids == Some(1))
            }
            _ if same_set => true,
            _ => {
                is_next
                    && gap
                        .zip(pace())
                        .map_or(ids.is_some(), |(gap, pace)| gap <= 20.0 * pace || ids == Some(1) && self.events < 20)
            }
        };
        follows.then_some((!same_set, ids.map_or(gap.unwrap_or(0.0), |step| (step - 1).abs() as f64)))
    }
}
