//! Deployments, and their ReplicaSets.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::{Value, json};

use super::{Workload, count};
use crate::world::object::resource::PODS;
use crate::world::object::scaled;
use crate::world::{Hooks, Pod, World};

impl World {
    pub(super) fn run_deployment(
        &mut self,
        workload: &Workload,
        spec: &Value,
        pods: &[Rc<Pod>],
        hooks: &mut dyn Hooks,
    ) {
        // A ReplicaSet adopts the pods that its selector matches, and releases those that it does not.
        for pod in
            pods.iter().filter(|it| it.is_active() && it.has_controller != it.revision.is_some())
        {
            let owners = pod.revision.map(|revision| [workload.owner(revision)]);
            self.store.merge(PODS, &pod.key, &json!({"metadata": {"ownerReferences": owners}}));
        }
        let (replicas, strategy) = (count(&spec["replicas"]), &spec["strategy"]);
        let revisions = self.workloads.of(workload, &spec["template"]);
        let before: Vec<usize> = revisions.iter().map(|(_, size)| *size).collect();
        let (mut sizes, newest) = (before.clone(), revisions.len());
        if strategy["type"] == "Recreate" {
            let has_old = pods.iter().any(|pod| pod.revision.is_some_and(|it| it != newest));
            sizes.fill(0);
            sizes[newest - 1] = if has_old { 0 } else { replicas };
        } else {
            let serving = |revision| {
                pods.iter().filter(|pod| pod.is_serving() && pod.revision == Some(revision)).count()
            };
            let bound = |key, rounds_up| {
                let given = scaled(&strategy["rollingUpdate"][key], replicas, rounds_up);
                given.or(scaled(&"25%".into(), replicas, rounds_up)).unwrap_or(0)
            };
            let (surge, unavailable) = (bound("maxSurge", true), bound("maxUnavailable", false));
            let ready: Vec<usize> = (1..=newest).map(serving).collect();
            roll(&mut sizes, &ready, replicas, surge, unavailable.max((surge == 0).into()));
        }
        revisions.iter_mut().zip(&sizes).for_each(|(revision, size)| revision.1 = *size);
        if sizes != before {
            self.store.queues.workloads.insert(workload.clone());
        }
        for (revision, size) in (1..).zip(sizes) {
            self.run_replica_set(workload, revision, size, pods, hooks);
        }
    }

    fn run_replica_set(
        &mut self,
        workload: &Workload,
        revision: usize,
        size: usize,
        pods: &[Rc<Pod>],
        hooks: &mut dyn Hooks,
    ) {
        let related = pods.iter().filter(|pod| pod.is_active() && pod.revision.is_some());
        let mut own: Vec<_> =
            related.clone().filter(|pod| pod.revision == Some(revision)).collect();
        for _ in own.len()..size {
            let pod = workload.pod(&self.workloads.0[workload][revision - 1].0, revision);
            self.create_pod(pod, hooks);
        }
        let Some(surplus @ 1..) = own.len().checked_sub(size) else { return };
        let mut sharing = BTreeMap::<_, usize>::new();
        related.for_each(|pod| *sharing.entry(&pod.node).or_default() += 1);
        // The least advanced go first, then the cheapest to delete, then those that share a node,
        // then the youngest. Ages within a factor of two count as the same, and chance decides.
        let now = self.now().as_second();
        self.rng.shuffle(&mut own);
        own.sort_by_cached_key(|pod| {
            let progress = (pod.node.is_some(), pod.started.is_some(), pod.is_ready);
            let age = (now - pod.started.unwrap_or(pod.created)).checked_ilog2();
            (progress, pod.deletion_cost, Reverse(sharing[&pod.node]), age)
        });
        own[..surplus]
            .iter()
            .for_each(|pod| self.delete_pod(pod, "its ReplicaSet scales in", hooks));
    }
}

/// One step of a rolling update. The last of `sizes` is the new ReplicaSet's.
fn roll(sizes: &mut [usize], ready: &[usize], replicas: usize, surge: usize, unavailable: usize) {
    let Some((new, old)) = sizes.split_last_mut() else { return };
    let old_total: usize = old.iter().sum();
    *new = replicas.min((*new).max(replicas.saturating_add(surge).saturating_sub(old_total)));
    let available = ready[old.len()].min(*new);
    let mut spare = (old_total + available).saturating_sub(replicas.saturating_sub(unavailable));
    // Old pods that are not Ready go before those that are.
    for keeps_ready in [true, false] {
        for (size, ready) in old.iter_mut().zip(ready) {
            let cut = spare.min(size.saturating_sub(if keeps_ready { *ready } else { 0 }));
            (*size, spare) = (*size - cut, spare - cut);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rolling_update_keeps_within_its_surge_and_its_unavailability() {
        let step = |mut sizes: [usize; 2], ready: [usize; 2], replicas, surge, unavailable| {
            roll(&mut sizes, &ready, replicas, surge, unavailable);
            sizes
        };
        assert_eq!(step([1, 0], [1, 0], 1, 1, 0), [1, 1]);
        assert_eq!(step([1, 1], [1, 1], 1, 1, 0), [0, 1]);
        assert_eq!(step([8, 0], [8, 0], 8, 2, 2), [6, 2]);
        assert_eq!(step([6, 2], [6, 0], 8, 2, 2), [6, 4]);
        assert_eq!(step([3, 0], [3, 0], 3, 0, 1), [2, 0]);
    }
}
