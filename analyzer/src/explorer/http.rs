//! The explorer's HTTP server, which no client can hold up or stop.
//!
//! One thread serves all connections, so a client that stalls costs a descriptor and no more. Each connection carries
//! one request, and no request's body is read. Pages are made on a few other threads.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::{Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

const TIME_TO_ASK: Duration = Duration::from_secs(10);
const TIME_TO_TAKE_THE_ANSWER: Duration = Duration::from_secs(60);
/// Of the request line, which may hold a query, and the headers.
const LONGEST_REQUEST: usize = 128 << 10;
const MOST_CONNECTIONS: usize = 128;
const PAGES_AT_ONCE: usize = 4;

/// Only our own files run as scripts, so text that slipped into a page as markup could still do nothing.
const POLICY: &str = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; \
                      img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

#[derive(Clone)]
pub struct Page {
    pub status: u16,
    pub media_type: &'static str,
    /// One more header, whose value is plain ASCII.
    pub header: Option<(&'static str, String)>,
    pub body: String,
}

impl Page {
    pub fn new(media_type: &'static str, body: String) -> Self {
        Self { status: 200, media_type, header: None, body }
    }

    pub fn html(status: u16, body: String) -> Self {
        Self { status, ..Self::new("text/html", body) }
    }

    pub fn redirect(address: String) -> Self {
        Self { header: Some(("Location", address)), ..Self::html(303, String::new()) }
    }
}

pub trait Site: Send + Sync + 'static {
    /// The page for a request that is not allowed. It must be quick.
    fn refusal(&self, host: &str, path: &str) -> Option<Page>;
    fn page(self: Arc<Self>, path: &str, query: &str) -> Page;
}

struct Connection {
    task: JoinHandle<()>,
    stage: Arc<Stage>,
}

#[derive(Default)]
struct Stage {
    /// Its request has come, and is allowed.
    admitted: OnceLock<()>,
    answered: OnceLock<Instant>,
}

/// Tells `ready` when requests can come, and then serves until the process ends.
pub fn serve(listener: std::net::TcpListener, site: Arc<impl Site>, ready: impl FnOnce()) -> Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
    runtime.block_on(async {
        let listener = TcpListener::from_std(listener)?;
        // Pages need descriptors too.
        let most = (crate::platform::most_descriptors() / 4).clamp(2, MOST_CONNECTIONS);
        let (mut open, workers) = (VecDeque::<Connection>::new(), Arc::new(Semaphore::new(PAGES_AT_ONCE)));
        ready();
        loop {
            let accepted = tokio::time::timeout(Duration::from_secs(1), listener.accept()).await;
            close_overdue(&mut open);
            match accepted {
                Ok(Ok((socket, _))) => {
                    while open.len() >= most {
                        make_room(&mut open).await;
                    }
                    let stage = Arc::<Stage>::default();
                    let task = tokio::spawn(converse(socket, site.clone(), workers.clone(), stage.clone()));
                    open.push_back(Connection { task, stage });
                    // It gets to read its request before a flood of later ones can displace it.
                    tokio::task::yield_now().await;
                }
                // Descriptors or memory have run out, which passes.
                Ok(Err(_)) => make_room(&mut open).await,
                Err(_idle) => {}
            }
        }
    })
}

fn close_overdue(open: &mut VecDeque<Connection>) {
    open.retain(|connection| {
        if connection.stage.answered.get().is_some_and(|since| since.elapsed() > TIME_TO_TAKE_THE_ANSWER) {
            connection.task.abort();
        }
        !connection.task.is_finished()
    });
}

/// Closes the oldest connection that has not shown the token. If all have, it waits a moment.
async fn make_room(open: &mut VecDeque<Connection>) {
    let stranger = open.iter().position(|connection| connection.stage.admitted.get().is_none());
    match stranger.and_then(|at| open.remove(at)) {
        Some(connection) => {
            connection.task.abort();
            let _ = connection.task.await;
        }
        None => tokio::time::sleep(Duration::from_millis(20)).await,
    }
    close_overdue(open);
}

async fn converse(socket: TcpStream, site: Arc<impl Site>, workers: Arc<Semaphore>, stage: Arc<Stage>) {
    let service = hyper::service::service_fn(|request| async {
        let page = answer(request, site.clone(), workers.clone(), &stage).await;
        let _ = stage.answered.set(Instant::now());
        let mut response = Response::builder()
            .status(page.status)
            .header("Content-Type", format!("{}; charset=utf-8", page.media_type))
            .header("Content-Security-Policy", POLICY)
            .header("X-Content-Type-Options", "nosniff")
            .header("Cache-Control", "no-store")
            .header("Referrer-Policy", "no-referrer")
            .header("X-Frame-Options", "DENY");
        if let Some((name, value)) = page.header {
            response = response.header(name, value);
        }
        Ok::<_, Infallible>(response.body(page.body).expect("the status and the headers are well formed"))
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(TIME_TO_ASK).max_buf_size(LONGEST_REQUEST);
    server.keep_alive(false).half_close(true).title_case_headers(true);
    // The browser may have moved on.
    let _ = server.serve_connection(TokioIo::new(socket), service).await;
}

async fn answer(request: Request<Incoming>, site: Arc<impl Site>, workers: Arc<Semaphore>, stage: &Stage) -> Page {
    let host = request.headers().get("Host").and_then(|host| host.to_str().ok()).unwrap_or_default();
    if let Some(refusal) = site.refusal(host, request.uri().path()) {
        return refusal;
    }
    let _ = stage.admitted.set(());
    let (turn, address) = (workers.acquire_owned().await, request.uri().clone());
    let page = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        site.page(address.path(), address.query().unwrap_or_default())
    });
    page.await.unwrap_or_else(|_| failure())
}

/// For a page that panicked.
pub fn failure() -> Page {
    Page::html(500, "This page failed. The terminal says why.".into())
}
