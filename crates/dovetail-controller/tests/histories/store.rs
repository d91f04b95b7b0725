//! The API server's objects, with its rules on versions and finalizers.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};

use super::clock;
use super::views::{Node, Pod};

pub(super) const BUDGETS: &str = "poddisruptionbudgets";
pub(super) const CLAIMS: &str = "nodeclaims";
pub(super) const NODES: &str = "nodes";
pub(super) const PODS: &str = "pods";
pub(super) const POOLS: &str = "nodepools";

#[derive(Default)]
pub(super) struct Store {
    /// By resource and name. Nothing here needs a second namespace.
    objects: BTreeMap<String, BTreeMap<String, Value>>,
    pub pods: BTreeMap<String, Rc<Pod>>,
    pub nodes: BTreeMap<String, Rc<Node>>,
    /// Each change's resource and watch event. Its resource version is its position, from 1.
    pub log: Vec<(String, String)>,
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(super) fn is_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub(super) fn is_true(object: &Value, condition: &str) -> bool {
    let conditions = list(&object["status"]["conditions"]);
    conditions.iter().any(|one| one["type"] == condition && one["status"] == "True")
}

pub(super) fn now() -> Value {
    format!("{:.0}", clock::now()).into()
}

pub(super) fn this_second() -> i64 {
    clock::now().as_second()
}

impl Store {
    /// The pods for which `holds` is true.
    pub fn pods_where(&self, holds: impl Fn(&Pod) -> bool) -> Vec<Rc<Pod>> {
        self.pods.values().filter(|pod| holds(pod)).cloned().collect()
    }

    pub fn node_of(&self, pod: &Pod) -> Option<&Rc<Node>> {
        self.nodes.get(pod.node.as_ref()?)
    }

    pub fn claim_of(&self, node: &Node) -> Option<&Value> {
        self.all(CLAIMS).find(|claim| claim["status"]["providerID"] == node.provider_id)
    }

    pub fn all(&self, resource: &str) -> impl Iterator<Item = &Value> + Clone + use<'_> {
        self.objects.get(resource).into_iter().flat_map(BTreeMap::values)
    }

    /// The names of the objects for which `holds` is true.
    pub fn names(&self, resource: &str, holds: impl Fn(&Value) -> bool) -> Vec<String> {
        self.all(resource).filter(|one| holds(one)).map(|one| name(one).to_owned()).collect()
    }

    pub fn get(&self, resource: &str, name: &str) -> Option<&Value> {
        self.objects.get(resource)?.get(name)
    }

    pub fn create(&mut self, resource: &str, mut object: Value) -> Value {
        let (serial, metadata) = (self.log.len(), &mut object["metadata"]);
        if metadata["name"].is_null() {
            metadata["name"] = format!("{}{serial}", text(&metadata["generateName"])).into();
        }
        metadata["uid"] = format!("uid-{serial}").into();
        metadata["creationTimestamp"] = now();
        metadata["generation"] = 1.into();
        self.record(resource, "ADDED", object)
    }

    /// Changes an object, if it exists, and returns the result.
    pub fn edit(&mut self, resource: &str, name: &str, edit: impl FnOnce(&mut Value)) -> Value {
        let Some(old) = self.get(resource, name) else { return Value::Null };
        let mut new = old.clone();
        edit(&mut new);
        if new == *old {
            return new;
        }
        if new["spec"] != old["spec"] {
            new["metadata"]["generation"] =
                (old["metadata"]["generation"].as_u64().unwrap() + 1).into();
        }
        // A pod that is bound stays until its kubelet has stopped it.
        let is_held = !list(&new["metadata"]["finalizers"]).is_empty()
            || (resource == PODS
                && self.pods[name].node.is_some()
                && !self.pods[name].has_finished);
        self.record(
            resource,
            if is_deleted(&new) && !is_held { "DELETED" } else { "MODIFIED" },
            new,
        )
    }

    pub fn merge(&mut self, resource: &str, name: &str, patch: Value) -> Value {
        self.edit(resource, name, |object| json_patch::merge(object, &patch))
    }

    /// Begins a deletion, which finalizers may hold up.
    pub fn delete(&mut self, resource: &str, name: &str) -> Value {
        self.edit(resource, name, |object| {
            if !is_deleted(object) {
                object["metadata"]["deletionTimestamp"] = now();
            }
        })
    }

    /// Begins a pod's deletion, or shortens its grace period.
    pub fn delete_pod(&mut self, name: &str, grace: i64) -> Value {
        let Some(pod) = self.pods.get(name) else { return Value::Null };
        if pod.deleted.is_some_and(|(_, end)| end <= this_second() + grace) {
            return self.get(PODS, name).unwrap().clone();
        }
        let end = format!("{:.0}", clock::now() + Duration::from_secs(grace.unsigned_abs()));
        let metadata = json!({"deletionTimestamp": end, "deletionGracePeriodSeconds": grace});
        self.merge(PODS, name, json!({"metadata": metadata}))
    }

    pub fn remove(&mut self, resource: &str, name: &str) {
        if let Some(object) = self.get(resource, name).cloned() {
            self.record(resource, "DELETED", object);
        }
    }

    fn record(&mut self, resource: &str, change: &str, mut object: Value) -> Value {
        object["metadata"]["resourceVersion"] = json!((self.log.len() + 1).to_string());
        let body = serde_json::to_string(&object).unwrap();
        self.log.push((resource.into(), format!("{{\"type\":\"{change}\",\"object\":{body}}}\n")));
        let key = name(&object).to_owned();
        match (resource, change) {
            (PODS, "DELETED") => drop(self.pods.remove(&key)),
            (PODS, _) => drop(self.pods.insert(key, Pod::read(&object).into())),
            (NODES, "DELETED") => drop(self.nodes.remove(&key)),
            (NODES, _) => drop(self.nodes.insert(key, Node::read(&object).into())),
            _ => {}
        }
        let objects = self.objects.entry(resource.into()).or_default();
        match change {
            "DELETED" => objects.remove(name(&object)),
            _ => objects.insert(name(&object).into(), object.clone()),
        };
        object
    }
}
