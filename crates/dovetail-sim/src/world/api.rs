//! As much of the Kubernetes API as the controller uses.

mod selector;
mod watch;

use std::rc::Rc;

use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use http::Method;
use http::request::Parts;
use serde::Deserialize;
use serde_json::{Value, json};

use self::selector::{has_fields, has_labels};
pub use self::watch::Watch;
use super::object::{Key, json_text, resource};
use super::{Event, Hooks, World};

/// An HTTP status and a body.
pub(super) type Reply = (u16, Rc<Value>);

pub(super) struct Request {
    method: Method,
    resource: String,
    key: Key,
    subresource: String,
    parameters: Vec<(String, String)>,
    wants_metadata: bool,
    body: Value,
}

pub(super) fn status(code: u16, reason: &str) -> Reply {
    let outcome = if code < 400 { "Success" } else { "Failure" };
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "status": outcome, "code": code,
        "reason": reason, "message": reason,
    });
    (code, status.into())
}

impl Request {
    pub fn new(head: &Parts, body: &str) -> Self {
        let path: Vec<&str> = head.uri.path().split('/').collect();
        let (namespace, path) = match &path[..] {
            [_, "api", _, rest @ ..] | [_, _, _, _, rest @ ..] | rest => match rest {
                ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
                rest => ("", rest),
            },
        };
        let part = |index| path.get(index).copied().unwrap_or_default();
        let query = head.uri.query().unwrap_or_default();
        let accepted = head.headers.get("accept").and_then(|value| value.to_str().ok());
        Self {
            method: head.method.clone(),
            resource: part(0).into(),
            key: Key::new(namespace, part(1)),
            subresource: part(2).into(),
            parameters: form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            wants_metadata: accepted.is_some_and(|accepted| accepted.contains("PartialObject")),
            body: serde_json::from_str(body).unwrap_or_default(),
        }
    }

    pub fn is_write(&self) -> bool {
        self.method != Method::GET
    }

    fn parameter(&self, key: &str) -> Option<&str> {
        self.parameters.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    /// Returns the HTTP status, and the body in pieces.
    pub fn serve(
        self,
        client: usize,
        world: &mut World,
        hooks: &mut dyn Hooks,
    ) -> (u16, UnboundedReceiver<String>) {
        let (sender, body) = unbounded();
        if self.parameter("watch").is_some() {
            let since = self.parameter("resourceVersion").and_then(|text| text.parse().ok());
            world.watches.push(Watch::new(client, self.resource, since.unwrap_or(0), sender));
            return (200, body);
        }
        let (code, reply) = self.answer(world, hooks).unwrap_or_else(|| status(404, "NotFound"));
        let _ = sender.unbounded_send(json_text(&reply));
        (code, body)
    }

    fn answer(self, world: &mut World, hooks: &mut dyn Hooks) -> Option<Reply> {
        if self.key.name.is_empty() {
            return Some(if self.is_write() {
                self.create(world)
            } else {
                self.list(world, hooks)
            });
        }
        let (resource, key) = (self.resource.as_str(), &self.key);
        let stored = world.store.get(resource, key)?;
        let options = self.body.get("deleteOptions").unwrap_or(&self.body);
        for expected in [&self.body["metadata"], &options["preconditions"]] {
            let differs =
                |key| !expected[key].is_null() && expected[key] != stored["metadata"][key];
            if differs("uid") || differs("resourceVersion") {
                return Some(status(409, "Conflict"));
            }
        }
        let result = match self.method {
            Method::GET => return Some((200, stored.clone().into())),
            Method::POST if self.subresource == "eviction" => return world.evict(key, hooks),
            Method::DELETE if resource == resource::PODS => {
                hooks.observe(world, Event::Evicted(world.store.pod(key)?));
                world.store.delete_pod(key, options["gracePeriodSeconds"].as_i64())
            }
            Method::DELETE => world.store.delete(resource, key),
            Method::PUT | Method::PATCH => {
                let Some(mut edited) = self.edited(stored) else {
                    return Some(status(422, "Invalid"));
                };
                if self.parameter("dryRun").is_some() {
                    return Some((200, edited.into()));
                }
                hooks.admit_edit(world, resource, &mut edited);
                world.store.replace(resource, edited)
            }
            _ => return Some(status(405, "MethodNotAllowed")),
        };
        Some((200, result?))
    }

    fn create(mut self, world: &mut World) -> Reply {
        if !self.key.namespace.is_empty() {
            let namespace = &*self.key.namespace;
            json_patch::merge(&mut self.body, &json!({"metadata": {"namespace": namespace}}));
        }
        match world.store.get(&self.resource, &Key::of(&self.body)) {
            Some(_) => status(409, "AlreadyExists"),
            None => (201, world.store.create(&self.resource, self.body)),
        }
    }

    fn edited(&self, stored: &Value) -> Option<Value> {
        let mut edited = if self.method == Method::PUT { json!({}) } else { stored.clone() };
        if self.body.is_array() {
            json_patch::patch(&mut edited, &json_patch::Patch::deserialize(&self.body).ok()?)
                .ok()?;
        } else {
            json_patch::merge(&mut edited, &self.body);
        }
        (Key::of(&edited) == self.key).then_some(edited)
    }

    fn list(&self, world: &World, hooks: &mut dyn Hooks) -> Reply {
        let [labels, fields] =
            ["labelSelector", "fieldSelector"].map(|key| self.parameter(key).unwrap_or_default());
        if labels.contains('(') {
            return status(400, "selectors on sets are not simulated");
        }
        let namespace = &*self.key.namespace;
        let name = fields.strip_prefix("metadata.name=").filter(|it| !it.contains([',', '=']));
        let named = name.and_then(|it| world.store.get(&self.resource, &Key::new(namespace, it)));
        let others = named.is_none().then(|| world.store.all(&self.resource)).into_iter().flatten();
        let selected = named.into_iter().chain(others).filter(|object| {
            (namespace.is_empty() || object["metadata"]["namespace"] == namespace)
                && has_labels(object, labels)
                && has_fields(object, fields)
        });
        let mut items: Vec<Value> = match self.wants_metadata {
            true => selected.map(|object| json!({"metadata": object["metadata"]})).collect(),
            false => selected.cloned().collect(),
        };
        hooks.filter_objects(self.wants_metadata, &mut items);
        let metadata = json!({"resourceVersion": world.store.version().to_string()});
        (200, Value::from_iter([("metadata", metadata), ("items", items.into())]).into())
    }
}
