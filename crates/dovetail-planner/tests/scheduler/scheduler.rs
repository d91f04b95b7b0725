//! Puts one stage after another to a real kube-scheduler.

mod changes;

use std::{cell::Cell, fmt::Debug, time::Duration};

use dovetail_api::labels::ZONE;
use dovetail_solver::Resources;
use dovetail_testbed::Testbed;
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        core::v1::{Node, PersistentVolumeClaim, Pod, ServiceAccount},
        policy::v1::PodDisruptionBudget,
        storage::v1::CSINode,
    },
};
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, ListParams, PostParams, WatchEvent, WatchParams},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::{
    Outcome,
    dice::object,
    fixtures::{self, CLASSES, NAMESPACES, ZONES},
    hold::{admit, hold},
    stage::{Machine, Stage},
};

/// The scheduler learns of each kind of object from a watch of its own, so it may refuse a pod for
/// want of news, and try again when the news comes. Only a failing test waits this long.
pub const AMPLE_PATIENCE: Duration = Duration::from_secs(60);
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

trait Kind: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned {}

impl<K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned> Kind for K {}

/// The node that the scheduler chose for a pod, or why it found none.
type Verdict = Result<String, String>;

pub struct Scheduler {
    bed: Testbed,
    /// How long a planned pod's refusal must last to stand.
    patience: Duration,
    /// Ends the name of each node, pod and claim, so that nothing left of one replay touches the
    /// next.
    round: Cell<u32>,
    /// How many marker nodes have been made.
    markers: Cell<u32>,
}

impl Scheduler {
    pub async fn start(patience: Duration) -> Outcome<Self> {
        let bed = Testbed::start().await?;
        let (volumes, mut claims) = fixtures::bound_volumes();
        // The volume controller must mark the binding complete itself, or it calls the claim lost.
        claims.iter_mut().for_each(|claim| claim.metadata.annotations = None);
        bed.apply_all(&fixtures::namespaces()).await?;
        bed.apply_all(&fixtures::priority_classes()).await?;
        bed.apply_all(&fixtures::storage_classes()).await?;
        bed.apply_all(&volumes).await?;
        bed.apply_all(&claims).await?;
        bed.wait_for("bound claims", |claims: &[PersistentVolumeClaim]| {
            claims.iter().all(|claim| json!(claim.status)["phase"] == "Bound")
        })
        .await?;
        bed.wait_for("service accounts", |accounts: &[ServiceAccount]| {
            let exists =
                |name: &&str| accounts.iter().any(|a| a.namespace().as_deref() == Some(name));
            NAMESPACES.iter().all(exists)
        })
        .await?;
        Ok(Self { bed, patience, round: Cell::new(0), markers: Cell::new(0) })
    }

    /// The scheduler's first disagreement with the plan, in words.
    pub async fn replay(&self, stage: &Stage) -> Outcome<Option<String>> {
        self.begin(stage).await?;
        let disagreement = self.first_disagreement(stage).await?;
        self.clear().await?;
        Ok(disagreement)
    }

    async fn first_disagreement(&self, stage: &Stage) -> Outcome<Option<String>> {
        for (pod, node) in &stage.placements {
            let (name, node) = (pod.name_any(), self.unique(node));
            match self.offer(stage, admit(pod.clone(), Some(&node)), self.patience).await? {
                Ok(chosen) if chosen == node => {}
                Ok(other) => return Ok(Some(format!("{name} on {node}: another node, {other}"))),
                Err(refusal) => return Ok(Some(format!("{name} on {node}: {refusal}"))),
            }
        }
        for (pod, reason) in &stage.left_out {
            if let Ok(node) = self.offer(stage, admit(pod.clone(), None), Duration::ZERO).await? {
                return Ok(Some(format!("{} fits {node}, yet: {reason}", pod.name_any())));
            }
        }
        Ok(None)
    }

    fn unique(&self, name: &str) -> String {
        format!("{name}.{}", self.round.get())
    }

    async fn set_up(&self, stage: &Stage) -> Outcome {
        let rename =
            |machine: &Machine| Machine { name: self.unique(&machine.name), ..machine.clone() };
        let machines: Vec<_> = stage.machines.iter().map(rename).collect();
        try_join_all(stage.unbound_claims.iter().map(|claim| self.create(claim.clone()))).await?;
        self.create_all(machines.iter().filter_map(Machine::csi_node)).await?;
        self.create_all(machines.iter().map(|machine| hold(machine.node()))).await?;
        try_join_all(stage.running.iter().map(|pod| self.run(pod.clone()))).await?;
        Ok(())
    }

    /// Once the scheduler binds a pod to a node made last, it has seen all earlier nodes and pods.
    /// That node has no labels, so it is in no domain, and it has room for no other pod.
    async fn catch_up(&self, stage: &Stage) -> Outcome {
        let marker = format!("marker-{}", self.markers.replace(self.markers.get() + 1));
        let name = self.unique(&marker);
        let allocatable = Resources::parse([("pods", "1")])?;
        let mut node = Machine { name: name.clone(), allocatable, ..Machine::default() }.node();
        node.metadata.labels = None;
        self.create_all([hold(node)]).await?;
        let pod = object(json!({
            "metadata": {"name": marker, "namespace": NAMESPACES[0]},
            "spec": {"containers": [{"name": "marker", "image": "marker"}]},
        }));
        self.offer(stage, admit(pod, Some(&name)), AMPLE_PATIENCE).await??;
        Ok(())
    }

    /// Creates a pod that is on its node already.
    async fn run(&self, mut pod: Pod) -> Outcome {
        let spec = pod.spec.get_or_insert_default();
        spec.node_name = spec.node_name.as_deref().map(|node| self.unique(node));
        // The owners do not exist here, so the garbage collector would take their pods.
        pod.metadata.owner_references = None;
        let is_terminating = pod.metadata.deletion_timestamp.take().is_some();
        let pod = self.create(pod).await?;
        if is_terminating {
            self.api_for(&pod).delete(&pod.name_any(), &DeleteParams::default()).await?;
        }
        Ok(())
    }

    /// Creates a pod and awaits the scheduler's verdict.
    ///
    /// A refused pod stays until the replay ends. Deleting it would race with the scheduler's next
    /// try, and a deleted pod that awaits its volume keeps its room in the scheduler's cache.
    async fn offer(&self, stage: &Stage, mut pod: Pod, patience: Duration) -> Outcome<Verdict> {
        let claim = self.attach_own_claim(stage, &mut pod).await?;
        let pod = self.create(pod).await?;
        let bound = self.await_change(&pod, |pod| pod.spec.as_ref()?.node_name.clone());
        // No driver provisions a volume here, so its pod is never bound. The scheduler still names
        // the node on the claim, and counts the pod as being there.
        let selected = async {
            let Some(claim) = &claim else { return std::future::pending().await };
            self.await_change(claim, |claim| claim.annotations().get(SELECTED_NODE).cloned()).await
        };
        Ok(tokio::select! {
            node = bound => Ok(node?),
            node = selected => Ok(node?),
            refusal = self.await_lasting_refusal(&pod, patience) => Err(refusal?),
        })
    }

    async fn await_lasting_refusal(&self, pod: &Pod, patience: Duration) -> Outcome<String> {
        let first = self.await_change(pod, refusal_of).await?;
        tokio::time::sleep(patience).await;
        Ok(refusal_of(&self.api_for(pod).get(&pod.name_any()).await?).unwrap_or(first))
    }

    /// Points a pod at this replay's copy of the unbound claim that is named after it, if any.
    async fn attach_own_claim(
        &self,
        stage: &Stage,
        pod: &mut Pod,
    ) -> Outcome<Option<PersistentVolumeClaim>> {
        let name = pod.name_any();
        let Some(claim) = stage.unbound_claims.iter().find(|claim| claim.name_any() == name) else {
            return Ok(None);
        };
        let volumes = pod.spec.iter_mut().flat_map(|spec| &mut spec.volumes).flatten();
        for source in volumes.flat_map(|volume| &mut volume.persistent_volume_claim) {
            if source.claim_name == name {
                source.claim_name = self.unique(&name);
            }
        }
        Ok(Some(self.api_for(claim).get(&self.unique(&name)).await?))
    }

    /// Creates an object under its name for this replay.
    async fn create<K: Kind<Scope = NamespaceResourceScope>>(&self, mut object: K) -> Outcome<K> {
        object.meta_mut().name = Some(self.unique(&object.name_any()));
        Ok(self.api_for(&object).create(&PostParams::default(), &object).await?)
    }

    /// Watches an object from this version until `read` finds something in it.
    async fn await_change<K: Kind<Scope = NamespaceResourceScope> + Send, T>(
        &self,
        known: &K,
        read: impl Fn(&K) -> Option<T>,
    ) -> Outcome<T> {
        let params = WatchParams::default().fields(&format!("metadata.name={}", known.name_any()));
        let version = known.resource_version().unwrap_or_default();
        let mut events = self.api_for(known).watch(&params, &version).await?.boxed_local();
        while let Some(event) = events.try_next().await? {
            if let WatchEvent::Modified(changed) = event
                && let Some(found) = read(&changed)
            {
                return Ok(found);
            }
        }
        Err(format!("the watch on {} ended with no verdict", known.name_any()).into())
    }

    /// Ends a replay.
    pub async fn clear(&self) -> Outcome {
        async fn delete<K: Kind>(api: Api<K>, labels: &str) -> kube::Result<()> {
            let at_once = DeleteParams::default().grace_period(0);
            api.delete_collection(&at_once, &ListParams::default().labels(labels)).await.map(drop)
        }
        let client = || self.bed.client();
        let pods = NAMESPACES.map(|name| delete::<Pod>(Api::namespaced(client(), name), ""));
        let claims = NAMESPACES.map(|name| {
            delete::<PersistentVolumeClaim>(Api::namespaced(client(), name), fixtures::UNBOUND)
        });
        let budgets = NAMESPACES
            .map(|name| delete::<PodDisruptionBudget>(Api::namespaced(client(), name), ""));
        tokio::try_join!(
            try_join_all(budgets),
            try_join_all(pods),
            try_join_all(claims),
            delete::<Node>(Api::all(client()), ""),
            delete::<CSINode>(Api::all(client()), ""),
        )?;
        Ok(())
    }

    async fn create_all<K: Kind>(&self, objects: impl IntoIterator<Item = K>) -> Outcome {
        let api = &Api::<K>::all(self.bed.client());
        let create = async |object| api.create(&PostParams::default(), &object).await.map(drop);
        Ok(stream::iter(objects).map(create).buffer_unordered(8).try_collect().await?)
    }

    fn api_for<K: Kind<Scope = NamespaceResourceScope>>(&self, object: &K) -> Api<K> {
        Api::namespaced(self.bed.client(), &object.namespace().unwrap_or_default())
    }
}

fn refusal_of(pod: &Pod) -> Option<String> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    let refusal = conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False")?;
    Some(refusal.message.clone().unwrap_or_default())
}

#[tokio::test]
async fn a_pod_refused_for_want_of_news_takes_its_room_once() -> Outcome {
    let scheduler = Scheduler::start(AMPLE_PATIENCE).await?;
    let pod = |name: &str, volumes: serde_json::Value| -> Pod {
        let spec = json!({"containers": [{"name": name, "image": name}], "volumes": volumes});
        object(json!({"metadata": {"name": name, "namespace": NAMESPACES[0]}, "spec": spec}))
    };
    let own_volume = json!([{"name": "own", "persistentVolumeClaim": {"claimName": "early"}}]);
    let stage = Stage {
        machines: Vec::new(),
        unbound_claims: vec![fixtures::unbound_claim(NAMESPACES[0], "early", CLASSES[0].0)],
        running: Vec::new(),
        placements: vec![
            (pod("early", own_volume), "late".to_owned()),
            (pod("second", json!([])), "late".to_owned()),
        ],
        left_out: vec![(pod("third", json!([])), "the node holds two pods".to_owned())],
    };
    scheduler.set_up(&stage).await?;
    scheduler.catch_up(&stage).await?;

    let join_late = async {
        let is_refused = |pods: &[Pod]| {
            pods.iter().any(|pod| pod.name_any().starts_with("early") && refusal_of(pod).is_some())
        };
        scheduler.bed.wait_for("a refusal", is_refused).await?;
        let machine = Machine {
            name: scheduler.unique("late"),
            labels: [(ZONE.into(), ZONES[0].into())].into(),
            allocatable: Resources::parse([("pods", "2")])?,
            ..Machine::default()
        };
        scheduler.create_all([hold(machine.node())]).await
    };
    let (disagreement, ()) = tokio::try_join!(scheduler.first_disagreement(&stage), join_late)?;
    assert_eq!(disagreement, None);
    Ok(())
}
