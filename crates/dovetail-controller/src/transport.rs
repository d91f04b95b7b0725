//! What every request to the API server passes: the rate limit, the fence and the metrics.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use dovetail_metrics::{Counter, Histogram};
use http::{Method, Request};
use kube::Client;
use kube::client::Body;
use tokio::time::{Instant, sleep_until};
use tower::{BoxError, service_fn};

use crate::context::lock;
use crate::leader::Fence;
use crate::settings::Settings;

static REQUESTS: Counter<2> =
    Counter::new("client_go_request_total", "Requests to the API server.", ["code", "method"]);
static DURATION: Histogram<1> = Histogram::new(
    "client_go_request_duration_seconds",
    "Time from a request to the start of the API server's reply.",
    ["verb"],
);

pub(crate) fn guard(client: Client, fence: Fence, settings: &Settings) -> Client {
    let namespace = client.default_namespace().to_owned();
    let limiter = Arc::new(RateLimiter::new(settings.requests_per_second, settings.request_burst));
    let registry = settings.registry.clone();
    let send = move |request: Request<Body>| {
        let (client, fence, limiter) = (client.clone(), fence.clone(), limiter.clone());
        let registry = registry.clone();
        async move {
            limiter.wait().await;
            let (method, began) = (request.method().clone(), Instant::now());
            let response = match method {
                Method::GET => client.send(request).await,
                _ => fence.around(client.send(request)).await?,
            };
            let status = response.as_ref().ok().map(|response| response.status());
            registry.inc(
                &REQUESTS,
                [status.as_ref().map_or("<error>", |code| code.as_str()), method.as_str()],
            );
            registry.observe(&DURATION, [method.as_str()], began.elapsed().as_secs_f64());
            response.map_err(BoxError::from)
        }
    };
    Client::new(service_fn(send), namespace)
}

/// A token bucket, kept as the time at which it will be full again.
struct RateLimiter {
    interval: Duration,
    burst: Duration,
    full_at: Mutex<Instant>,
}

impl RateLimiter {
    fn new(per_second: u32, burst: u32) -> Self {
        let interval = Duration::from_secs(1) / per_second.max(1);
        Self { interval, burst: interval * burst.max(1), full_at: Mutex::new(Instant::now()) }
    }

    async fn wait(&self) {
        let now = Instant::now();
        let full_at = {
            let mut full_at = lock(&self.full_at);
            *full_at = now.max(*full_at) + self.interval;
            *full_at
        };
        if full_at - now > self.burst {
            sleep_until(full_at - self.burst).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_free_and_the_rest_keep_the_rate() {
        let (limiter, began) = (RateLimiter::new(10, 5), Instant::now());
        let mut times = Vec::new();
        for _ in 0..7 {
            limiter.wait().await;
            times.push(began.elapsed().as_millis());
        }
        assert_eq!(times, [0, 0, 0, 0, 0, 100, 200]);
    }
}
