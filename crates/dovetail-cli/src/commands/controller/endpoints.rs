//! `/metrics`, `/healthz` and `/readyz`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use axum::Router;
use axum::http::{StatusCode, header};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use dovetail_controller::Monitor;
use dovetail_metrics::{CONTENT_TYPE, Gauge};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::logging::COMMIT;

/// How many pages of metrics are rendered at once. Each takes a thread and megabytes of text.
const MAX_RENDERS: usize = 2;

static BUILD: Gauge<3> =
    Gauge::new("karpenter_build_info", "1, by version.", ["version", "goarch", "commit"]);

#[derive(Debug, clap::Args)]
#[group(id = "endpoints")]
#[command(next_help_heading = "Probes and metrics")]
pub struct Flags {
    /// The port of /metrics; 0 takes any that is free
    #[arg(long, env, value_name = "PORT", default_value_t = 8080)]
    metrics_port: u16,

    /// The port of /healthz and /readyz; 0 takes any that is free
    #[arg(long, env, value_name = "PORT", default_value_t = 8081)]
    health_probe_port: u16,

    /// The address to listen on [default: every one in a pod, else 127.0.0.1]
    #[arg(long, env, value_name = "IP")]
    bind_address: Option<IpAddr>,
}

/// The controller, once there is one. Probes are answered while its provider is still connecting.
pub type MonitorSlot = Arc<OnceLock<Monitor>>;

impl Flags {
    /// Serves both ports until the runtime ends.
    pub async fn serve(&self) -> anyhow::Result<MonitorSlot> {
        let architecture = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        BUILD.set([env!("CARGO_PKG_VERSION"), architecture, COMMIT], 1.0);

        let address = self.bind_address.unwrap_or_else(default_address);
        let listen = async |port, name| {
            let listener = TcpListener::bind((address, port)).await;
            listener.with_context(|| format!("{name}: cannot listen on port {port} of {address}"))
        };
        let metrics = listen(self.metrics_port, "METRICS_PORT").await?;
        let probes = listen(self.health_probe_port, "HEALTH_PROBE_PORT").await?;
        tracing::info!(metrics = %metrics.local_addr()?, probes = %probes.local_addr()?, "listening");
        let monitor = MonitorSlot::default();
        tokio::spawn(axum::serve(metrics, metrics_routes(monitor.clone())).into_future());
        tokio::spawn(axum::serve(probes, probe_routes(monitor.clone())).into_future());
        Ok(monitor)
    }
}

/// The kubelet tells each pod the API server's address, which shows the cluster's IP family.
fn default_address() -> IpAddr {
    match std::env::var("KUBERNETES_SERVICE_HOST") {
        Ok(host) if host.parse::<Ipv6Addr>().is_ok() => Ipv6Addr::UNSPECIFIED.into(),
        Ok(_) => Ipv4Addr::UNSPECIFIED.into(),
        Err(_) => Ipv4Addr::LOCALHOST.into(),
    }
}

fn metrics_routes(monitor: MonitorSlot) -> Router {
    let renders = Arc::new(Semaphore::new(MAX_RENDERS));
    let page = move || async move {
        let _permit = renders.acquire().await;
        let page = match monitor.get() {
            Some(monitor) => monitor.metrics().await,
            None => dovetail_metrics::render(),
        };
        ([(header::CONTENT_TYPE, CONTENT_TYPE)], page)
    };
    Router::new().route("/metrics", get(page)).layer(map_response(close))
}

fn probe_routes(monitor: MonitorSlot) -> Router {
    let readiness = move || async move {
        match monitor.get().is_some_and(Monitor::is_ready) {
            true => (StatusCode::OK, "ok\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
        }
    };
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .layer(map_response(close))
}

/// Requests are seconds apart, so a kept connection would only hold its buffers.
async fn close(response: Response) -> impl IntoResponse {
    ([(header::CONNECTION, "close")], response)
}
