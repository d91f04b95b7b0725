//! How a replica's calls reach the world, which alone decides their order and their fate.

use futures::StreamExt;
use http::{Request, Response};
use http_body_util::StreamBody;
use kube::client::Body;
use tokio::sync::{mpsc, oneshot};
use tower::{BoxError, service_fn};

use super::server::Query;
use super::world::World;

/// A call to the API server or to the cloud that has not arrived yet.
pub(super) struct Call {
    pub replica: usize,
    pub description: String,
    pub is_write: bool,
    pub run: Operation,
}

/// Carries a call out, and replies if the second argument is true. Dropping it fails the call.
type Operation = Box<dyn FnOnce(&mut World, bool) + Send>;

/// One replica's connection.
#[derive(Clone)]
pub(super) struct Link {
    pub replica: usize,
    pub calls: mpsc::UnboundedSender<Call>,
}

impl Link {
    /// Gives `None` if the call or its reply is lost. The caller cannot tell which.
    pub async fn call<T: Send + 'static>(
        &self,
        description: String,
        is_write: bool,
        operation: impl FnOnce(&mut World) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, receiver) = oneshot::channel();
        let run = Box::new(move |world: &mut World, replies: bool| {
            let result = operation(world);
            if replies {
                let _ = reply.send(result);
            }
        });
        self.calls.send(Call { replica: self.replica, description, is_write, run }).ok()?;
        receiver.await.ok()
    }

    pub fn client(&self) -> kube::Client {
        let link = self.clone();
        let send = move |request: Request<Body>| {
            let link = link.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = String::from_utf8(body.collect_bytes().await?.into())?;
                // Events queue up in the order in which tasks ran, which no seed decides.
                if head.uri.path().ends_with("/events") {
                    return Err("events are not simulated".into());
                }
                let description = format!("{} {} {body}", head.method, head.uri);
                let query = Query::new(&head, &body);
                let (replica, is_write) = (link.replica, query.is_write());
                let reply =
                    link.call(description, is_write, move |world| query.serve(replica, world));
                let (code, chunks) = reply.await.ok_or("the connection was reset")?;
                let frames = chunks.map(|chunk| {
                    Ok::<_, BoxError>(http_body::Frame::data(bytes::Bytes::from(chunk)))
                });
                Ok::<_, BoxError>(Response::builder().status(code).body(StreamBody::new(frames))?)
            }
        };
        kube::Client::new(service_fn(send), "default")
    }
}
