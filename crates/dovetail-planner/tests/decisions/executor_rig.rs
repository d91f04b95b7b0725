//! A move executor with a driver, and the controllers that answer its evictions.

use std::collections::BTreeMap;

use dovetail_api::NodeClaim;
use dovetail_cloud::ClassKind;
use dovetail_planner::annotations::{AVOID_TAINT, release, restore};
use dovetail_planner::cluster::PodName;
use dovetail_planner::disruption::{
    Action, Correction, Disruptor, ExecutorSettings, MoveExecutor, Outcome, Reply, Safety,
};
use dovetail_planner::nodeclaim::is_disrupted;
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{Node, Pod};
use serde_json::{Value, json};

use crate::fleet::{at, replica};
use crate::world::{World, object, owned_by};

pub fn executor(safety: Safety, steering: bool) -> MoveExecutor {
    let (class, replacement_timeout) = (CLASS, SignedDuration::from_mins(10));
    MoveExecutor::new(ExecutorSettings { class, safety, steering, replacement_timeout })
}

const CLASS: ClassKind = ClassKind::new("example.com", "Class");

pub fn protected() -> Value {
    json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}})
}

/// A ready one-core pod of a Deployment.
pub fn deployed(name: &str, node: &str, patch: Value) -> Pod {
    let set = format!("{}-v1", name.split('-').next().unwrap());
    let owners = owned_by("apps/v1", "ReplicaSet", &set);
    let base =
        json!({"metadata": {"ownerReferences": owners, "labels": {"pod-template-hash": "v1"}}});
    replica(name, "1", node, object(base, patch))
}

pub struct Rig {
    pub world: World,
    pub executor: MoveExecutor,
    pub now: i64,
    /// What happened, as `evict web-0`, each with its second.
    pub log: Vec<(i64, String)>,
    /// How long a replacement pod takes to be Ready.
    pub start_up: i64,
    /// Where replacement pods are bound. By default, to the first node by name that is not avoided.
    pub binds_to: Option<&'static str>,
    pub eviction_reply: Reply,
    pub release_reply: Reply,
    pub node_writes: usize,
    pub pods: BTreeMap<PodName, Pod>,
}

impl Rig {
    pub fn new(world: World, pods: impl IntoIterator<Item = Pod>) -> Self {
        let mut rig = Self {
            world,
            executor: executor(Safety::default(), true),
            now: 0,
            log: Vec::new(),
            start_up: 20,
            binds_to: None,
            eviction_reply: Reply::Granted,
            release_reply: Reply::Granted,
            node_writes: 0,
            pods: BTreeMap::new(),
        };
        pods.into_iter().for_each(|pod| rig.put(pod));
        rig
    }

    pub fn put(&mut self, pod: Pod) {
        self.world.add(&pod);
        self.pods.insert(PodName::of(&pod), pod);
    }

    pub fn remove(&mut self, name: &str) {
        self.world.cluster.remove_named::<Pod>("default", name);
        self.pods.remove(&PodName::new("default", name));
    }

    /// Starts the assessment's last move.
    pub fn start(&mut self) -> &mut Self {
        let disruptor = Disruptor::new().with_backoff(self.executor.backoff().clone());
        let assessment =
            disruptor.assess(&self.world.cluster, &self.world.catalogs(), at(self.now));
        let plan = assessment.moves().last().unwrap_or_else(|| panic!("{assessment:?}"));
        self.executor.start(plan.clone(), assessment.next_claims(), at(self.now));
        self
    }

    pub fn run(&mut self, seconds: i64) -> &mut Self {
        for _ in 0..seconds {
            self.tick();
        }
        self
    }

    /// Runs until something that starts with these words has happened, and says when.
    pub fn until(&mut self, words: &str) -> i64 {
        while self.times(words).is_empty() {
            assert!(self.now < 10_000, "no {words:?} in {:?}", self.log);
            self.tick();
        }
        self.times(words)[0]
    }

    pub fn times(&self, words: &str) -> Vec<i64> {
        self.log.iter().filter(|(_, line)| line.starts_with(words)).map(|(at, _)| *at).collect()
    }

    pub fn last_line(&self) -> &str {
        &self.log.last().unwrap().1
    }

    /// The nodes that have a taint with this key.
    pub fn tainted(&self, key: &str) -> Vec<&str> {
        let has_it = |node: &Node| {
            node.spec.iter().flat_map(|it| it.taints.iter().flatten()).any(|it| it.key == key)
        };
        self.world
            .nodes
            .iter()
            .filter(|(_, node)| has_it(node))
            .map(|(name, _)| name.as_str())
            .collect()
    }

    fn tick(&mut self) {
        let starting = self.pods.values().filter(|pod| {
            pod.metadata
                .creation_timestamp
                .as_ref()
                .is_some_and(|it| it.0 == at(self.now - self.start_up))
        });
        for mut pod in Vec::from_iter(starting.cloned()) {
            pod.status = Some(object(
                json!({"conditions": [{"type": "Ready", "status": "True"}]}),
                json!({}),
            ));
            self.put(pod);
        }
        for action in self.executor.poll(&self.world.cluster, at(self.now)).actions {
            if let Some(outcome) = self.take(action) {
                self.executor.record(outcome, at(self.now));
            }
        }
        let marks = self.executor.marks();
        for correction in self.executor.corrections(&self.world.cluster) {
            match correction {
                Correction::Node(name) | Correction::Rollback(name) => {
                    let mut node = self.world.nodes[&name].clone();
                    marks.apply(&mut node);
                    self.world.put_node(node);
                    self.node_writes += 1;
                }
                Correction::Restore(record) => {
                    let mut pod = self.pods[record.name()].clone();
                    restore(&mut pod);
                    self.put(pod);
                    self.log.push((self.now, format!("restore {}", record.name().name())));
                }
            }
        }
        self.now += 1;
    }

    fn take(&mut self, action: Action) -> Option<Outcome> {
        let (line, outcome) = match action {
            Action::SyncPods(id, _) => return Some(Outcome::Synced(id, Ok(()))),
            Action::Launch(id, _, claims) => {
                let name = |(index, mut claim): (usize, NodeClaim)| {
                    claim.metadata.name = Some(format!("new{index}"));
                    self.world.add(&claim);
                    format!("new{index}")
                };
                let names = claims.into_iter().enumerate().map(name).collect();
                ("launch".to_owned(), Some(Outcome::Launched(id, Ok(names))))
            }
            Action::Release(record) => {
                if self.release_reply == Reply::Granted {
                    let mut pod = self.pods[record.name()].clone();
                    self.succeed(&pod);
                    release(&mut pod);
                    self.put(pod);
                }
                let outcome = Outcome::Released(record.name().clone(), self.release_reply);
                (format!("release {}", record.name().name()), Some(outcome))
            }
            Action::Evict { pod: record, node, .. } => {
                let labels = self.world.nodes[&node.node].metadata.labels.as_ref().unwrap();
                assert!(labels.contains_key(dovetail_api::labels::EXCLUDE_FROM_LOAD_BALANCERS));
                if self.eviction_reply == Reply::Granted {
                    let pod = self.pods[record.name()].clone();
                    self.remove(record.name().name());
                    if !pod.metadata.labels.as_ref().unwrap().contains_key("dovetail/released") {
                        self.succeed(&pod);
                    }
                }
                let outcome = Outcome::Evicted(record.name().clone(), self.eviction_reply);
                (format!("evict {}", record.name().name()), Some(outcome))
            }
            Action::DeleteClaim(id, node, _) => {
                self.world.cluster.remove_named::<NodeClaim>("", &node.node);
                self.world.cluster.remove(&self.world.nodes.remove(&node.node).unwrap());
                (format!("delete {}", node.node), Some(Outcome::Deleted(id, node.node, Ok(()))))
            }
            Action::MarkFilled { claim, is_planned } => {
                (format!("filled {claim} {is_planned}"), None)
            }
            Action::DeleteReplacement(claim) => {
                self.world.cluster.remove_named::<NodeClaim>("", &claim);
                (format!("withdraw {claim}"), None)
            }
            Action::ReportKept(node, why) => (format!("keep {node}: {why}"), None),
            Action::ReportFailure(..) => return None,
        };
        self.log.push((self.now, line));
        outcome
    }

    fn succeed(&mut self, pod: &Pod) {
        let avoided = self.tainted(AVOID_TAINT);
        let mut open = self
            .world
            .nodes
            .iter()
            .filter(|(name, node)| !is_disrupted(node) && !avoided.contains(&name.as_str()));
        let node = self.binds_to.or(open.next().map(|(name, _)| name.as_str())).unwrap().to_owned();
        let name = format!("{}n", pod.metadata.name.as_ref().unwrap());
        self.log.push((self.now, format!("bind {node}")));
        let metadata = json!({"name": name, "creationTimestamp": at(self.now)});
        let patch =
            json!({"metadata": metadata, "spec": {"nodeName": node}, "status": {"conditions": []}});
        self.put(object(json!(pod), patch));
    }
}
