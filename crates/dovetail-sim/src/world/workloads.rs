//! The controllers that make pods. ReplicaSets exist only as their pods' owner references.

mod daemon_set;
mod deployment;
mod job;
mod stateful_set;

use std::collections::BTreeMap;
use std::mem::take;
use std::rc::Rc;

use serde_json::{Value, json};

use super::object::resource::{DAEMON_SETS, DEPLOYMENTS, JOBS, STATEFUL_SETS};
use super::object::{Key, text};
use super::{Hooks, Pod, World};

pub(super) const TEMPLATE_HASH: &str = "pod-template-hash";
pub(super) const REVISION_HASH: &str = "controller-revision-hash";
/// On a pod: the resource and the name of its workload. Unlike its owner, this never changes.
const WORKLOAD_ANNOTATION: &str = "dovetail/sim-workload";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Workload {
    pub resource: &'static str,
    pub key: Key,
}

impl Workload {
    pub fn new(resource: &str, key: &Key) -> Option<Self> {
        let resource = [DAEMON_SETS, DEPLOYMENTS, JOBS, STATEFUL_SETS]
            .into_iter()
            .find(|it| *it == resource)?;
        Some(Self { resource, key: key.clone() })
    }

    pub fn of_pod(pod: &Value) -> Option<Self> {
        let metadata = &pod["metadata"];
        let (resource, name) =
            text(&metadata["annotations"][WORKLOAD_ANNOTATION]).split_once('/')?;
        Self::new(resource, &Key::new(text(&metadata["namespace"]), name))
    }

    pub fn is_daemon(&self) -> bool {
        self.resource == DAEMON_SETS
    }

    /// The reference that its pods of one revision have to their controller.
    fn owner(&self, revision: usize) -> Value {
        let (version, kind, name) = match self.resource {
            DEPLOYMENTS => ("apps/v1", "ReplicaSet", format!("{}-{revision}", self.key.name)),
            STATEFUL_SETS => ("apps/v1", "StatefulSet", self.key.name.to_string()),
            DAEMON_SETS => ("apps/v1", "DaemonSet", self.key.name.to_string()),
            _ => ("batch/v1", "Job", self.key.name.to_string()),
        };
        let uid = format!("{kind}-{}-{name}", self.key.namespace);
        json!({"apiVersion": version, "kind": kind, "name": name, "uid": uid, "controller": true})
    }

    fn pod(&self, template: &Value, revision: usize) -> Value {
        let hash = match self.resource {
            DEPLOYMENTS => json!({TEMPLATE_HASH: revision.to_string()}),
            STATEFUL_SETS => json!({REVISION_HASH: revision.to_string()}),
            _ => json!({}),
        };
        let metadata = json!({
            "name": null,
            "generateName": format!("{}-", self.key.name),
            "namespace": *self.key.namespace,
            "labels": hash,
            "annotations": {WORKLOAD_ANNOTATION: format!("{}/{}", self.resource, self.key.name)},
            "ownerReferences": [self.owner(revision)],
        });
        let mut pod = template.clone();
        json_patch::merge(&mut pod, &json!({"metadata": metadata}));
        pod
    }
}

/// Each workload's templates, oldest first, with the size of each one's ReplicaSet. A template's
/// revision is its place, from 1.
#[derive(Default)]
pub(super) struct Revisions(BTreeMap<Workload, Vec<(Value, usize)>>);

impl Revisions {
    fn of(&mut self, workload: &Workload, template: &Value) -> &mut Vec<(Value, usize)> {
        let revisions = self.0.entry(workload.clone()).or_default();
        if revisions.last().is_none_or(|(last, _)| last != template) {
            revisions.push((template.clone(), 0));
        }
        revisions
    }
}

/// A count in a workload's spec, which is 1 unless it is given.
fn count(value: &Value) -> usize {
    value.as_u64().map_or(1, |count| count.try_into().unwrap_or(usize::MAX))
}

impl World {
    pub(super) fn run_workloads(&mut self, hooks: &mut dyn Hooks) {
        for workload in take(&mut self.store.queues.workloads) {
            let pods: Vec<Rc<Pod>> = self.store.replicas(&workload).cloned().collect();
            let Some(object) = self.store.get(workload.resource, &workload.key).cloned() else {
                self.workloads.0.remove(&workload);
                for pod in pods.iter().filter(|pod| pod.deleted.is_none()) {
                    self.delete_pod(pod, "its workload is deleted", hooks);
                }
                continue;
            };
            match workload.resource {
                DEPLOYMENTS => self.run_deployment(&workload, &object["spec"], &pods, hooks),
                STATEFUL_SETS => self.run_stateful_set(&workload, &object["spec"], &pods, hooks),
                JOBS => self.run_job(&workload, &object, &pods, hooks),
                _ => {
                    let nodes: Vec<_> = self.store.nodes().map(|node| node.name.clone()).collect();
                    self.store.queues.daemon_nodes.extend(nodes);
                }
            }
        }
        for node in take(&mut self.store.queues.daemon_nodes) {
            self.run_daemon_sets(&node, hooks);
        }
    }

    pub(super) fn replicas_of(&self, workload: &Workload) -> usize {
        self.store
            .get(workload.resource, &workload.key)
            .map_or(0, |it| count(&it["spec"]["replicas"]))
    }
}
