//! How a controller's calls reach the world, whose driver decides their order and their fate.

use std::time::Duration;

use futures::StreamExt;
use http_body_util::{BodyExt, Full, StreamBody};
use kube::client::Body;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout_at};
use tower::{BoxError, service_fn};

use super::api::Request;
use super::{Cloud, Hooks, World};

const LATENCY: Duration = Duration::from_millis(20);

/// Carries a call out, and replies if the last argument is true.
type Operation = Box<dyn FnOnce(&mut World, &mut dyn Hooks, bool) + Send>;

/// A call to the API server or to the cloud that has not arrived yet. Dropping it fails it.
pub struct Call {
    /// The number of the link that made it.
    pub client: usize,
    /// What it asks, in one line.
    pub description: String,
    /// Whether it may change anything.
    pub is_write: bool,
    operation: Operation,
}

impl World {
    /// Carries a call out. Unless it `replies`, its sender sees it fail.
    pub fn serve(&mut self, call: Call, replies: bool, hooks: &mut dyn Hooks) {
        (call.operation)(self, hooks, replies);
    }
}

/// The calls that are on their way to one world.
pub struct Network {
    cloud: Cloud,
    sender: mpsc::UnboundedSender<Call>,
    receiver: mpsc::UnboundedReceiver<Call>,
}

impl Network {
    /// With no link yet.
    pub fn to(world: &World) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self { cloud: world.cloud.clone(), sender, receiver }
    }

    /// A connection whose calls and watches bear this number.
    pub fn link(&self, client: usize) -> Link {
        Link { client, cloud: self.cloud.clone(), calls: self.sender.clone() }
    }

    /// Waits for some calls, or for the deadline, and then for as long as a call takes to arrive.
    ///
    /// A paused clock moves only when every task waits. So which calls are gathered does not depend
    /// on the order in which tasks ran, and sorting them leaves nothing to chance.
    pub async fn gather(&mut self, deadline: Instant) -> Vec<Call> {
        let mut calls = Vec::new();
        let _ = timeout_at(deadline, self.receiver.recv_many(&mut calls, usize::MAX)).await;
        sleep(LATENCY).await;
        calls.extend(std::iter::from_fn(|| self.receiver.try_recv().ok()));
        calls.sort_by(|a, b| (a.client, &a.description).cmp(&(b.client, &b.description)));
        calls
    }
}

/// One controller's connection: its [Kubernetes client](Self::client), and its provider.
#[derive(Clone)]
pub struct Link {
    client: usize,
    pub(super) cloud: Cloud,
    calls: mpsc::UnboundedSender<Call>,
}

impl Link {
    /// Gives `None` if the call or its reply is lost. The caller cannot tell which.
    pub(super) async fn call<T: Send + 'static>(
        &self,
        description: String,
        is_write: bool,
        operation: impl FnOnce(&mut World, &mut dyn Hooks) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, receiver) = oneshot::channel();
        let operation = Box::new(move |world: &mut World, hooks: &mut dyn Hooks, replies: bool| {
            let result = operation(world, hooks);
            if replies {
                let _ = reply.send(result);
            }
        });
        self.calls.send(Call { client: self.client, description, is_write, operation }).ok()?;
        receiver.await.ok()
    }

    /// A client of the world's API server.
    pub fn client(&self) -> kube::Client {
        let link = self.clone();
        let send = move |request: http::Request<Body>| {
            let link = link.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect_bytes().await?;
                let response = http::Response::builder();
                // Events queue up in the order in which tasks ran, which no seed decides.
                if head.uri.path().ends_with("/events") {
                    return Ok(response.status(201).body(Full::new(body).boxed_unsync())?);
                }
                let body = String::from_utf8(body.into())?;
                let description = format!("{} {} {body}", head.method, head.uri);
                let (request, client) = (Request::new(&head, &body), link.client);
                let is_write = request.is_write();
                let reply = link.call(description, is_write, move |world, hooks| {
                    request.serve(client, world, hooks)
                });
                let (code, pieces) = reply.await.ok_or("the connection was reset")?;
                let frames = pieces.map(|piece| Ok(http_body::Frame::data(piece.into())));
                let body = StreamBody::new(frames).boxed_unsync();
                Ok::<_, BoxError>(response.status(code).body(body)?)
            }
        };
        kube::Client::new(service_fn(send), "default")
    }
}
