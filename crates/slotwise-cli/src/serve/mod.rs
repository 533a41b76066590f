//! The HTTP server: connections here, batching in `queue`, and a module for each protocol.

mod huggingface;
mod label_studio;
mod metrics;
mod queue;
mod refusal;
mod routes;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use slotwise::Model;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutStream;

use crate::model::RunArgs;

const TOKEN_VARIABLE: &str = "SLOTWISE_TOKEN";
/// More clients wait in the system's backlog. This stays under the usual limit of 1,024 open files.
const MAX_CONNECTIONS: usize = 960;

/// Answer tagging requests over HTTP
#[derive(clap::Args)]
#[command(after_help = "Example:
  slotwise serve -m model --port 9090
  curl localhost:9090/tag -d '{\"text\": \"two adults to Bath\"}'

If SLOTWISE_TOKEN is set, every route but /health needs it as a bearer token.")]
pub struct Args {
    /// The model
    #[arg(short, long, value_name = "DIR")]
    model: PathBuf,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port; 0 picks a free one
    #[arg(long, default_value_t = 9090)]
    port: u16,
    /// Refuse requests while this much text is waiting; a sentence counts as about 100 bytes
    #[arg(long, value_name = "BYTES", default_value_t = 32 << 10, value_parser = clap::value_parser!(u32).range(1..))]
    queue: u32,
    /// How long a client may take to send its headers or its body, or leave its answer unread
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    #[command(flatten)]
    run: RunArgs,
}

/// What every request shares.
struct Server {
    queue: queue::Queue,
    metrics: metrics::Metrics,
    token: Option<String>,
    patience: Duration,
    model_version: String,
}

pub fn run(args: Args) -> Result<()> {
    let token = std::env::var_os(TOKEN_VARIABLE).map(|token| token.to_string_lossy().trim().to_owned());
    ensure!(
        token.as_deref() != Some(""),
        "{TOKEN_VARIABLE} is set but empty; unset it to serve without a token"
    );
    let (model, metrics) = (Model::load(&args.model)?, metrics::Metrics::new());
    let queue = queue::Queue::start(args.run.tagger(&model)?, args.queue as usize, metrics.clone());
    let (patience, model_version) = (Duration::from_secs(args.timeout.into()), model.version());
    drop(model);
    let router = routes::router(Arc::new(Server { queue, metrics, token, patience, model_version }));

    // One thread is plenty for HTTP, and leaves the cores to the model.
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = TcpListener::bind((&*args.host, args.port)).await;
        accept(
            listener.with_context(|| format!("cannot listen on {}:{}", args.host, args.port))?,
            router,
            patience,
        )
        .await
    })
}

/// Serves until a signal comes, then finishes the requests that it has accepted.
async fn accept(listener: TcpListener, router: Router, patience: Duration) -> Result<()> {
    let (open, seats) = (GracefulShutdown::new(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    let mut stop = std::pin::pin!(stop_signal()?);
    crate::say(format_args!("listening on http://{}", listener.local_addr()?));
    loop {
        let (seat, accepted) = tokio::select! {
            next = async { (seats.clone().acquire_owned().await, listener.accept().await) } => next,
            _ = &mut stop => break,
        };
        let Ok((stream, _)) = accepted else {
            // Out of files, most likely: give some connections time to close.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(patience));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(patience)
            .serve_connection(TokioIo::new(Box::pin(stream)), TowerToHyperService::new(router.clone()));
        let connection = open.watch(connection);
        tokio::spawn(async move { drop((connection.await, seat)) });
    }
    drop(listener);
    open.shutdown().await;
    Ok(())
}

#[cfg(unix)]
fn stop_signal() -> Result<impl Future> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> Result<impl Future> {
    Ok(tokio::signal::ctrl_c())
}
