//! Builds a database on a thread of its own, under another name until it is whole.

use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow};
use rayon::prelude::*;
use rusqlite::Connection;
use serde::Serialize;

use super::location::Site;
use super::packed::Packed;
use super::sqlite::{self, Access};
use super::{CHUNK, ColumnId, Store, checksum};
use crate::failure::OrAbandon;
use crate::intake::DATABASE_ID;
use crate::timing;

type Job = Box<dyn FnOnce(&Connection) -> rusqlite::Result<()> + Send>;

const CANNOT_WRITE: &str = "cannot write the dump's database; --work-dir chooses another disk";

pub struct Writer {
    jobs: SyncSender<Job>,
    thread: Mutex<Option<JoinHandle<rusqlite::Result<Connection>>>>,
    failure: OnceLock<String>,
    site: Site,
}

impl Writer {
    pub fn create(site: Site, dump_size: u64) -> Result<Self> {
        let connection = sqlite::connect(&site.file, Access::Create).context(CANNOT_WRITE)?;
        sqlite::sort_in(&connection, Some(&site.folder))?;
        let page_size = if dump_size < 32 << 20 { 8192 } else { 65536 };
        connection
            .execute_batch(&format!(
                "PRAGMA page_size = {page_size}; PRAGMA cache_size = 32; PRAGMA locking_mode = EXCLUSIVE; BEGIN;
                 PRAGMA application_id = {DATABASE_ID};
                 CREATE TABLE chunks (key INTEGER UNIQUE, checksum INTEGER, data BLOB);
                 CREATE TABLE summaries (name TEXT UNIQUE, checksum INTEGER, data BLOB);"
            ))
            .context(CANNOT_WRITE)?;
        let (jobs, queue) = mpsc::sync_channel::<Job>(16);
        let thread = std::thread::spawn(move || {
            queue.into_iter().try_for_each(|job| job(&connection))?;
            timing::thread_done("(the database's thread)");
            Ok(connection)
        });
        Ok(Self { jobs, thread: Mutex::new(Some(thread)), failure: OnceLock::new(), site })
    }

    pub fn run(&self, job: impl FnOnce(&Connection) -> rusqlite::Result<()> + Send + 'static) {
        if self.jobs.send(Box::new(job)).is_err() {
            self.abandon()
        }
    }

    /// Several threads may get here, and only one can ask the writer why it stopped.
    fn abandon<T>(&self) -> T {
        let cause = self.failure.get_or_init(|| {
            let thread = self.thread.lock().unwrap().take();
            thread.and_then(|thread| thread.join().ok()?.err()).map(|error| error.to_string()).unwrap_or_default()
        });
        Err(anyhow!("{cause}")).or_abandon(CANNOT_WRITE)
    }

    pub fn chunk<T: Copy + Ord + Into<u64>>(&self, column: ColumnId, chunk: u64, values: &[T]) -> Arc<Packed> {
        let packed = Arc::new(Packed::new(values));
        let (row, sum) = (packed.clone(), checksum(packed.bytes()));
        self.run(move |db| {
            db.prepare_cached("INSERT INTO chunks VALUES (?, ?, ?)")?
                .execute((column.key(chunk), sum, row.bytes()))
                .map(drop)
        });
        packed
    }

    pub fn column<T: Copy + Ord + Into<u64> + Sync>(&self, column: ColumnId, values: &[T]) {
        values.par_chunks(CHUNK).enumerate().for_each(|(chunk, values)| drop(self.chunk(column, chunk as u64, values)));
    }

    pub fn summary(&self, name: impl Into<String>, value: &impl Serialize) {
        let (name, data) = (name.into(), postcard::to_stdvec(value).expect("summaries are plain data"));
        self.run(move |db| {
            db.execute("INSERT INTO summaries VALUES (?, ?, ?)", (name, checksum(&data), data)).map(drop)
        });
    }

    /// Gives the file its name. It isn't synced: checksums catch what a power cut may do to it.
    pub fn finish(self, stamp: &str) -> Result<Store> {
        self.summary("stamp", &stamp);
        drop(self.jobs);
        let thread = self.thread.into_inner().unwrap().context(CANNOT_WRITE)?;
        let connection = thread.join().expect("jobs don't panic").context(CANNOT_WRITE)?;
        connection.execute_batch("COMMIT").context(CANNOT_WRITE)?;
        drop(connection);
        let Site { file, naming, .. } = self.site;
        // One that was deleted meanwhile still serves this run.
        let path = naming.and_then(|(partial, path)| partial.finish(&path).ok().map(|()| path));
        Store::in_file(file, path, stamp).context("cannot read back the dump's database")
    }
}
