//! Makes each page on a thread of its own, so that a slow one can show its progress and be cancelled.
//!
//! A request waits a moment for its page. If that is not enough, it gets the progress, and the browser asks again for
//! the same address. A page that nobody asks for any more is cancelled.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use super::http::{self, Page};
use crate::heap::task::{Progress, Task};

/// How long a request waits. It leaves time to answer within 200 ms on a busy machine.
const PATIENCE: Duration = Duration::from_millis(120);
/// A page that is not asked for in this time is cancelled, or if it is ready, forgotten.
const ABANDONED_AFTER: Duration = Duration::from_secs(15);
/// One more displaces the oldest.
const MOST_JOBS: usize = 16;

pub enum Answer {
    Ready(Page),
    Working { progress: Option<Progress>, elapsed: Duration },
}

#[derive(Default)]
pub struct Jobs(Arc<Mutex<VecDeque<Arc<Job>>>>);

struct Job {
    address: String,
    task: Arc<Task>,
    started: Instant,
    last_asked: Mutex<Instant>,
    page: Mutex<Option<Page>>,
    finished: Condvar,
}

impl Jobs {
    /// Starts `work`, unless the page at `address` is already being made.
    pub fn ask(&self, address: String, work: impl FnOnce() -> Page + Send + 'static) -> Answer {
        let (job, is_new) = self.find_or_start(address, work);
        *job.last_asked.lock().unwrap() = Instant::now();
        let (page, _) =
            job.finished.wait_timeout_while(job.page.lock().unwrap(), PATIENCE, |page| page.is_none()).unwrap();
        let Some(page) = page.clone() else {
            if is_new {
                self.watch(job.clone());
            }
            return Answer::Working { progress: job.task.progress(), elapsed: job.started.elapsed() };
        };
        // A slow page stays a while: the browser first learns that it is ready, and then loads it.
        if is_new {
            self.0.lock().unwrap().retain(|other| !Arc::ptr_eq(other, &job));
        }
        Answer::Ready(page)
    }

    pub fn cancel(&self, address: &str) {
        let mut jobs = self.0.lock().unwrap();
        if let Some(job) = jobs.iter().position(|job| job.address == address).and_then(|at| jobs.remove(at)) {
            job.task.cancel();
        }
    }

    fn find_or_start(&self, address: String, work: impl FnOnce() -> Page + Send + 'static) -> (Arc<Job>, bool) {
        let mut jobs = self.0.lock().unwrap();
        if let Some(job) = jobs.iter().find(|job| job.address == address) {
            return (job.clone(), false);
        }
        if jobs.len() == MOST_JOBS
            && let Some(oldest) = jobs.pop_front()
        {
            oldest.task.cancel();
        }
        let job = Arc::new(Job {
            address,
            task: Arc::default(),
            started: Instant::now(),
            last_asked: Mutex::new(Instant::now()),
            page: Mutex::default(),
            finished: Condvar::new(),
        });
        jobs.push_back(job.clone());
        drop(jobs);
        let running = job.clone();
        let started = std::thread::Builder::new().spawn(move || {
            running.task.enter();
            running.finish(catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| http::failure()));
        });
        if let Err(error) = started {
            job.finish(Page::new("text/plain", format!("No thread could be started for this page: {error}")));
        }
        (job, true)
    }

    /// Ends a slow job once it is abandoned.
    fn watch(&self, job: Arc<Job>) {
        let jobs = self.0.clone();
        tokio::spawn(async move {
            while job.last_asked.lock().unwrap().elapsed() < ABANDONED_AFTER && !job.task.is_cancelled() {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            job.task.cancel();
            jobs.lock().unwrap().retain(|other| !Arc::ptr_eq(other, &job));
        });
    }
}

impl Job {
    fn finish(&self, page: Page) {
        *self.page.lock().unwrap() = Some(page);
        self.finished.notify_all();
    }
}
