//! The running cluster as a fleet to repack, read by the same rules as for provisioning.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_api::NodeClaim;
use dovetail_api::labels::ZONE;
use dovetail_solver::repack::Repacker;
use dovetail_solver::{
    Effort, GroupId, InstanceType, NodeId, PlannedNode, PoolId, PreferencePolicy, Problem, Solver,
};
use rustc_hash::FxHashMap;

use super::offers::CorrectedCatalogs;
use super::pools::{self, ClaimTemplate, UsablePool};
use super::preferences::Census;
use super::resolver::{PodClass, Resolver};
use super::room::{NodeBuilder, daemons_that_matter};
use super::{Provisioner, Refusal, SkippedPool, claim};
use crate::annotations::Nomination;
use crate::cluster::{Cluster, Machine, PodName, PodRecord};
use crate::pricing::PriceList;

/// A machine, and the part that it may play in moves.
pub(crate) struct FleetNode<'a> {
    pub machine: Machine<'a>,
    pub takes_pods: bool,
    /// The pods that would move, if the machine may be retired.
    pub movable: Option<Vec<&'a PodRecord>>,
    /// Whether it would be retired only to save money, which is worth no preference of theirs.
    pub is_for_price: bool,
    /// Those of them that are still there when their replacement pods are bound.
    pub lingering: Vec<&'a PodRecord>,
}

/// Some machines as a problem, in which no pod is waiting.
pub(crate) struct FleetProblem<'a> {
    pub problem: Problem,
    /// In the order of the fleet_nodes.
    pub nodes: Vec<ProblemNode<'a>>,
    pub pools: BTreeMap<&'a str, PoolId>,
    pub skipped_pools: Vec<SkippedPool>,
    pub templates: ClaimTemplates,
}

pub(crate) struct ProblemNode<'a> {
    pub id: NodeId,
    /// The movable pods, or one of them that could not be planned for anywhere.
    pub pods: Result<Vec<(GroupId, &'a PodRecord)>, (PodName, Refusal)>,
}

/// By pool.
#[derive(Debug, Default)]
pub(crate) struct ClaimTemplates(Vec<ClaimTemplate>);

impl ClaimTemplates {
    /// The claim for a replacement. It has no nomination, since its move leads the pods to it.
    pub(crate) fn claim(&self, problem: &Problem, node: &PlannedNode) -> NodeClaim {
        let template = &self.0[node.pool().index()];
        let mut claim = claim::build(template, problem, node, &Nomination::new(Vec::new()));
        claim.metadata.annotations.get_or_insert_default().remove(Nomination::ANNOTATION);
        claim
    }
}

impl Provisioner {
    pub(crate) fn repacker(&self, effort: Option<Effort>) -> Repacker {
        let solver = effort.into_iter().fold(self.solver.clone(), Solver::with_effort);
        Repacker::new().with_solver(solver).with_first_fit(!self.steering)
    }

    pub(crate) fn reserves(&self, machine: Machine<'_>) -> bool {
        self.reservations.contains_key(machine.lasting_name())
    }

    pub(crate) fn fleet_problem<'a>(
        &self,
        cluster: &'a Cluster,
        instance_types: &'a BTreeMap<String, Arc<[InstanceType]>>,
        fleet_nodes: &[FleetNode<'a>],
    ) -> FleetProblem<'a> {
        let machines: Vec<Machine<'_>> = cluster.machines.iter().collect();
        let (usable, skipped_pools) = pools::usable(cluster, instance_types, &self.label_rules);
        let (mut problem, mut resolver) = (Problem::new(), Resolver::new(cluster));
        problem.set_zone_key(ZONE);

        let mut groups = FxHashMap::<PodClass, GroupId>::default();
        let mut census = Census::new(cluster);
        let heeds_preferences = self.solver.preference_policy() == PreferencePolicy::Respect;
        let mut group_of = |pod: &'a PodRecord, member: &FleetNode<'a>| {
            let keeps_standing = heeds_preferences && member.is_for_price;
            let standing = keeps_standing.then(|| census.standing(pod, member.machine)).flatten();
            let class = resolver.wanted(pod, true, pod.profile.restriction.is_some(), standing);
            let class = class.map_err(|refusal| (pod.name.clone(), refusal))?;
            let add = || problem.add_pods(Arc::clone(&resolver.get(class).pod), 0);
            Ok((*groups.entry(class).or_insert_with(add), pod))
        };
        let pods: Vec<Result<Vec<_>, _>> = (fleet_nodes.iter())
            .map(|member| {
                member.movable.iter().flatten().map(|pod| group_of(pod, member)).collect()
            })
            .collect();

        let offers = CorrectedCatalogs::new(self, &resolver, &machines, &usable);
        let mut add_pool = |pool: &UsablePool<'a>| {
            (pool.name, problem.add_pool(pool.for_solver(&offers, &machines, &self.label_rules)))
        };
        let pools: BTreeMap<_, _> = usable.iter().map(&mut add_pool).collect();
        for daemon in cluster.daemons.counted() {
            problem.add_daemon(resolver.daemon(daemon));
        }

        let daemons = daemons_that_matter(&resolver);
        let prices = PriceList::new(cluster, instance_types);
        let add_node = |(member, pods): (&FleetNode<'a>, Result<_, _>)| {
            let is_candidate = member.movable.is_some() && pods.is_ok();
            let otherwise = self.stays_on(member.machine, cluster);
            let lingers = |pod: &PodRecord| member.lingering.iter().any(|it| it.name == pod.name);
            let stays = |pod: &PodRecord| match is_candidate {
                true => !pod.is_workload() || lingers(pod),
                false => otherwise(pod),
            };
            let mut space =
                NodeBuilder::of(member.machine, stays, &offers, &mut resolver, &daemons);
            // A move's saving does not count the credits that its pods would cost on their new node.
            prices.free_cpu(member.machine).into_iter().for_each(|cpu| space.limit_cpu(cpu));
            let node = space.into_node(&resolver).with_closed(!member.takes_pods);
            ProblemNode { id: problem.add_node(node), pods }
        };
        let nodes = fleet_nodes.iter().zip(pods).map(add_node).collect();
        let templates = ClaimTemplates(usable.into_iter().map(UsablePool::into_template).collect());
        FleetProblem { problem, nodes, pools, skipped_pools, templates }
    }
}
