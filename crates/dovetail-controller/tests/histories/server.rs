//! As much of the Kubernetes API as the controller uses.

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use http::Method;
use http::request::Parts;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::app::GRACE_SECONDS;
use super::planted::Planted;
use super::selector::{decode, has_fields, has_labels};
use super::store::{CLAIMS, NODES, PODS, Store, name};
use super::world::World;

pub(super) struct Query {
    method: Method,
    resource: String,
    name: String,
    subresource: String,
    parameters: String,
    wants_metadata: bool,
    body: Value,
}

/// An open watch. Like a real one it keeps its kind's order, but may trail other kinds' by far.
pub(super) struct Watch {
    pub replica: usize,
    pub resource: String,
    sent: usize,
    pub stalled_until: Instant,
    events: UnboundedSender<String>,
}

impl Watch {
    /// Sends what is due, and says whether anyone still listens.
    pub fn deliver(&mut self, store: &Store, now: Instant) -> bool {
        if self.stalled_until <= now {
            let news = store.log[self.sent..].iter().filter(|(kind, _)| *kind == self.resource);
            news.for_each(|(_, event)| drop(self.events.unbounded_send(event.clone())));
            self.sent = store.log.len();
        }
        !self.events.is_closed()
    }

    pub fn is_current(&self, store: &Store) -> bool {
        self.sent == store.log.len()
    }

    /// Ends the watch so that the client must list again, and never sees what it missed.
    pub fn expire(self) {
        let event = json!({"type": "ERROR", "object": status(410, "Expired").1});
        let _ = self.events.unbounded_send(format!("{event}\n"));
    }
}

pub(super) fn status(code: u16, reason: &str) -> (u16, Value) {
    let outcome = if code < 400 { "Success" } else { "Failure" };
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "status": outcome, "code": code,
        "reason": reason, "message": reason,
    });
    (code, status)
}

impl Query {
    pub fn new(head: &Parts, body: &str) -> Self {
        let path: Vec<&str> = head.uri.path().split('/').collect();
        let path = match &path[if path[1] == "api" { 3 } else { 4 }..] {
            ["namespaces", _, rest @ ..] | rest => rest,
        };
        let part = |index| path.get(index).copied().map(str::to_owned).unwrap_or_default();
        let accepted = head.headers.get("accept").and_then(|value| value.to_str().ok());
        Self {
            method: head.method.clone(),
            resource: part(0),
            name: part(1),
            subresource: part(2),
            parameters: head.uri.query().unwrap_or_default().to_owned(),
            wants_metadata: accepted.is_some_and(|accepted| accepted.contains("PartialObject")),
            body: serde_json::from_str(body).unwrap_or_default(),
        }
    }

    pub fn is_write(&self) -> bool {
        self.method != Method::GET
    }

    fn parameter(&self, key: &str) -> Option<&str> {
        self.parameters.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn serve(self, replica: usize, world: &mut World) -> (u16, UnboundedReceiver<String>) {
        let (events, chunks) = unbounded();
        if self.parameter("watch").is_some() {
            let sent = self.parameter("resourceVersion").unwrap().parse().unwrap();
            let (resource, stalled_until) = (self.resource, Instant::now());
            world.watches.push(Watch { replica, resource, sent, stalled_until, events });
            return (200, chunks);
        }
        let (code, reply) = self.answer(world);
        events.unbounded_send(serde_json::to_string(&reply).unwrap()).unwrap();
        (code, chunks)
    }

    fn answer(self, world: &mut World) -> (u16, Value) {
        let (store, resource) = (&mut world.store, self.resource.as_str());
        match (&self.method, self.name.as_str()) {
            (&Method::GET, "") => return (200, self.list(world)),
            (&Method::POST, "") if store.get(resource, name(&self.body)).is_some() => {
                return status(409, "AlreadyExists");
            }
            (&Method::POST, "") => return (201, store.create(resource, self.body)),
            _ => {}
        }
        let Some(stored) = store.get(resource, &self.name) else { return status(404, "NotFound") };
        let options = self.body.get("deleteOptions").unwrap_or(&self.body);
        for expected in [&self.body["metadata"], &options["preconditions"]] {
            let differs =
                |key| !expected[key].is_null() && expected[key] != stored["metadata"][key];
            if differs("uid") || differs("resourceVersion") {
                return status(409, "Conflict");
            }
        }
        let mut edited = stored.clone();
        match self.method {
            Method::GET => return (200, edited),
            Method::DELETE if resource == PODS => {
                let grace = options["gracePeriodSeconds"].as_i64().unwrap_or(GRACE_SECONDS);
                return (200, world.take_down(&self.name, grace));
            }
            Method::DELETE => return (200, store.delete(resource, &self.name)),
            Method::POST => {
                assert_eq!((resource, &*self.subresource), (PODS, "eviction"));
                return world.evict(&self.name);
            }
            Method::PUT => edited = self.body.clone(),
            _ if self.body.is_array() => {
                let patch: json_patch::Patch = serde_json::from_value(self.body.clone()).unwrap();
                if json_patch::patch(&mut edited, &patch).is_err() {
                    return status(422, "Invalid");
                }
            }
            _ => json_patch::merge(&mut edited, &self.body),
        }
        if self.parameter("dryRun").is_some() {
            return (200, edited);
        }
        if let Some(planted) = world.planted {
            planted.tamper(resource, stored, &mut edited);
        }
        match resource {
            NODES => world.audit(|world| world.audit_node_edit(&edited)),
            CLAIMS => world.audit(|world| world.audit_claim_edit(&edited)),
            PODS => world.audit(|world| world.audit_pod_edit(&edited)),
            _ => {}
        }
        (200, world.store.edit(resource, &self.name, |object| *object = edited))
    }

    fn list(&self, world: &World) -> Value {
        let [labels, fields] = ["labelSelector", "fieldSelector"]
            .map(|key| decode(self.parameter(key).unwrap_or_default()));
        let items = world.store.all(&self.resource);
        let items = items.filter(|one| has_labels(one, &labels) && has_fields(one, &fields));
        let items: Vec<Value> = match self.wants_metadata {
            true if world.planted == Some(Planted::TrustsItsCache) => Vec::new(),
            true => items.map(|object| json!({"metadata": object["metadata"]})).collect(),
            false => items.cloned().collect(),
        };
        let mut list = json!({"metadata": {"resourceVersion": world.store.log.len().to_string()}});
        list["items"] = items.into();
        list
    }
}
