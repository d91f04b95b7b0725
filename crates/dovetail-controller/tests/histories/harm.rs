//! The harm that moves and steering must not do, judged by what happens to nodes and pods.
//!
//! The controller answers for every pod that it takes down, except on a node that died or that a
//! user deleted. It does not answer for a change that its watches had not yet brought it.

use std::collections::BTreeSet;

use dovetail_api::labels;
use dovetail_sim::world::resource::NODE_CLAIMS;
use dovetail_sim::world::{Node, Pod, World, has_condition, is_deleted};
use serde_json::Value;

use super::app::{App, Kind, Rule};
use super::clock::this_second;
use super::cloud::cents_an_hour;
use super::invariants::require;
use super::judge::Judge;
use super::scenario::WORK_GRACE_SECONDS;
use super::views::{
    app_index, claim_of, cpus, exclusion, is_managed, is_retiring, name, second, text,
};

/// The claims that a replacement stands for.
fn replaces(claim: &Value) -> impl Iterator<Item = &str> {
    text(&claim["metadata"]["annotations"]["dovetail/replaces"]).split(',')
}

/// An app's pods that count as its replicas.
fn replicas<'a>(world: &'a World, app: &App) -> impl Iterator<Item = &'a Pod> {
    world
        .store
        .pods()
        .map(|pod| &**pod)
        .filter(|pod| app_index(pod) == app.index && pod.is_active())
}

fn nodes_of<'a>(world: &'a World, app: &App) -> BTreeSet<Option<&'a str>> {
    replicas(world, app).map(|pod| pod.node.as_deref()).collect()
}

/// The one node that has all of an app's replicas, if it has several, and one of them.
fn only_host<'a>(world: &'a World, app: &App) -> Option<(&'a Node, &'a Pod)> {
    let is_whole = app.replicas > 1 && replicas(world, app).count() >= app.replicas;
    let is_together = app.is_service() && is_whole && nodes_of(world, app).len() == 1;
    let pod = replicas(world, app).next().filter(|_| is_together)?;
    Some((world.store.node_of(pod)?, pod))
}

impl Judge {
    /// Nodes in service stay open.
    pub fn audit_node_edit(&mut self, world: &World, edited: &Value) -> Result<(), String> {
        let (old, new) = (world.store.node(name(edited)).unwrap(), &Node::read(edited));
        let name = &new.name;
        require!(is_managed(old), "{name} is marked, and is not the controller's");
        require!(
            exclusion(old) != Some("true")
                || exclusion(new) == exclusion(old)
                || self.is_going(world, new),
            "{name} loses the label that a user gave it"
        );
        if is_retiring(new) && !is_retiring(old) {
            self.ledger.retiring_since.insert(name.clone(), this_second());
        }
        let is_closed = new
            .taints
            .iter()
            .any(|taint| taint.effect != "PreferNoSchedule" && !old.taints.contains(taint));
        if !is_closed || !self.ledger.served.contains(name) || self.is_going(world, new) {
            return Ok(());
        }
        // Only as many nodes can be said to be retiring as the pool's budget allows. A replacement
        // that is withdrawn has the share of the node that it was to replace.
        let share = |node: &Node| {
            let claim = claim_of(world, node)?;
            let original = replaces(claim).find(|it| {
                let mut nodes = world.store.nodes().filter(|node| is_retiring(node));
                nodes.any(|node| claim_of(world, node).map(super::views::name) == Some(it))
            });
            original.or(Some(super::views::name(claim)))
        };
        let others = world.store.nodes().filter(|it| is_retiring(it) && !self.is_going(world, it));
        let shares: BTreeSet<_> =
            others.map(|it| share(it)).filter(|it| *it != share(new)).collect();
        let retiring = shares.len();
        require!(
            is_retiring(new) && retiring < self.scenario.budget,
            "{name} is closed while in service"
        );
        Ok(())
    }

    fn is_going(&self, world: &World, node: &Node) -> bool {
        node.is_deleted || claim_of(world, node).is_none_or(is_deleted)
    }

    /// Notes a claim's price, and the nodes that return to service beside a replacement that runs a workload.
    pub fn record_claim_edit(&mut self, world: &World, stored: &Value, edited: &Value) {
        self.ledger.prices.insert(name(edited).to_owned(), cents_an_hour(cpus(edited)));
        let mut nodes = world.store.nodes();
        let node = nodes.find(|node| stored["status"]["providerID"] == node.provider_id);
        if node.is_some_and(|node| self.ledger.served.contains(&node.name)) {
            let kept = replaces(stored).filter(|claim| replaces(edited).all(|it| it != *claim));
            self.ledger.kept.extend(kept.map(str::to_owned));
        }
    }

    /// A pod leaves its ReplicaSet only where two of it may run.
    pub fn audit_pod_edit(&mut self, world: &World, edited: &Value) -> Result<(), String> {
        let new = Pod::read(edited);
        let old = world.store.pod(&new.key).unwrap();
        self.ledger.tally.lowered_costs += usize::from(new.deletion_cost < old.deletion_cost);
        if old.revision.is_some() && new.revision.is_none() {
            require!(self.app(old).can_double(), "{} is doubled, and must not be", old.key);
            self.ledger.tally.surges += 1;
            self.ledger.record_vacancy(old);
        }
        Ok(())
    }

    /// The pods that are left on a machine end with it.
    pub fn audit_termination(&mut self, world: &World, provider_id: &str) -> Result<(), String> {
        let mut pods = world.store.pods_on(&world.machines[provider_id].node);
        pods.try_for_each(|pod| self.audit_eviction(world, pod))
    }

    pub fn audit_eviction(&mut self, world: &World, pod: &Pod) -> Result<(), String> {
        let is_workload = pod.is_active() && !pod.is_daemon();
        let Some(node) = world.store.node_of(pod).filter(|_| is_workload) else {
            return Ok(());
        };
        let is_balanced = exclusion(node).is_none() && pod.started.is_some();
        require!(!is_balanced, "{} loses a pod while in load balancers", node.name);
        let app = self.app(pod);
        if self.ledger.is_condemned(node) {
            self.ledger.disturb(app.index);
            return Ok(());
        }
        self.ledger.record_eviction(pod);
        self.ledger.record_vacancy(pod);
        if app.is_work() {
            return self.audit_work(world, pod, &app, node);
        }
        let account = &mut self.ledger.accounts[app.index];
        let is_informed = account.disturbed_at < self.ledger.informed_until;
        // A released pod's successor has its node already.
        account.was_apart |=
            is_informed && pod.revision.is_some() && nodes_of(world, &app).len() > 1;
        // A pool's grace period ends the wait of a drifted node, for a budget or for readiness.
        let is_overruled = self.scenario.termination_grace.is_some_and(|grace| {
            let since = self.ledger.retiring_since.get(&node.name);
            let is_overdue = since.is_some_and(|since| this_second() >= since + grace);
            let is_stuck = is_overdue || self.ledger.blocked.contains(&pod.serial);
            is_stuck && node.is_deleted && self.drifted_at(world, node).is_some()
        });
        if pod.is_ready && !is_overruled {
            self.audit_availability(world, pod, &app, node)
        } else {
            Ok(())
        }
    }

    /// When the pool's template first differed from the one that the node was made from.
    pub fn drifted_at(&self, world: &World, node: &Node) -> Option<i64> {
        let edition = text(&claim_of(world, node)?["metadata"]["labels"]["edition"]);
        self.ledger.editions.get(edition.parse().unwrap_or(0)).copied()
    }

    /// Work in progress is not killed for price, and drift gives it time to finish.
    fn audit_work(&self, world: &World, pod: &Pod, app: &App, node: &Node) -> Result<(), String> {
        if app.is_safe_to_evict || pod.started.is_none_or(|at| at >= self.ledger.informed_until) {
            return Ok(());
        }
        let Some(drifted_at) = self.drifted_at(world, node) else {
            return Err(format!("{} is work, and is killed for price", pod.key));
        };
        let grace = WORK_GRACE_SECONDS.min(self.scenario.termination_grace.unwrap_or(i64::MAX));
        require!(
            this_second() >= drifted_at + grace,
            "{} is work, and is killed too soon",
            pod.key
        );
        Ok(())
    }

    /// No move takes a workload down, and a lone replica's successor starts first.
    fn audit_availability(
        &mut self,
        world: &World,
        pod: &Pod,
        app: &App,
        node: &Node,
    ) -> Result<(), String> {
        let left = replicas(world, app).filter(|it| it.is_serving()).count() - 1;
        let account = &mut self.ledger.accounts[app.index];
        account.unready = (account.unready + 1).min(app.replicas.saturating_sub(left));
        let (unready, name) = (account.unready, &pod.key);
        if account.disturbed_at >= self.ledger.informed_until || unready == 0 {
            return Ok(());
        }
        if app.replicas > 1 {
            require!(left > 0, "{name} is the last Ready replica, and is evicted");
            let most = (app.replicas / 4).max(1);
            require!(
                unready <= most,
                "{name} makes {unready} of {} replicas unready",
                app.replicas
            );
        } else if app.can_double() {
            return Err(format!(
                "{name} is a lone replica, and goes before its successor is Ready"
            ));
        } else if self.drifted_at(world, node).is_none() {
            let (saving, price) =
                (self.saving(world, node), cents_an_hour(cpus(claim_of(world, node).unwrap())));
            require!(
                saving * 4 >= price,
                "{name} is a lone replica, and is moved for {saving} cents"
            );
        }
        Ok(())
    }

    /// What the move that retires a node saves, in cents an hour.
    fn saving(&self, world: &World, node: &Node) -> i64 {
        let claims = world.store.all(NODE_CLAIMS);
        let own = claim_of(world, node).map_or("", name);
        let replacements = claims.clone().filter(|claim| replaces(claim).any(|it| it == own));
        let marked = claims.clone().filter(|claim| has_condition(claim, "DisruptionReason"));
        // Some of the move's nodes may have gone already.
        let gone = replacements
            .clone()
            .flat_map(replaces)
            .filter(|it| claims.clone().all(|claim| name(claim) != *it));
        let retired: BTreeSet<_> = marked.map(name).chain(gone).collect();
        let price = |claim| self.ledger.prices[claim];
        retired.into_iter().map(price).sum::<i64>() - replacements.map(name).map(price).sum::<i64>()
    }

    /// A move does not lead replicas onto one node while another could serve. That is judged when
    /// the move is over, since the room on the other may be meant for pods that follow.
    pub fn audit_placement(&mut self, world: &World) -> Result<(), String> {
        let tally = &mut self.ledger.tally;
        tally.most_pods = tally.most_pods.max(world.store.pods().len());
        let is_moving = world.store.nodes().any(|node| !node.taints.is_empty());
        if is_moving || self.ledger.accounts.iter().all(|account| account.diversion.is_none()) {
            return Ok(());
        }
        for app in &self.scenario.apps {
            let account = &mut self.ledger.accounts[app.index];
            let (diversion, was_apart) =
                (account.diversion.take(), std::mem::take(&mut account.was_apart));
            let Some((chosen, others)) = diversion.filter(|_| was_apart) else { continue };
            let Some((host, pod)) = only_host(world, app) else { continue };
            let mut others = others.iter().filter_map(|name| world.store.node(name));
            require!(
                host.name != chosen || !others.any(|other| self.could_take(world, other, pod)),
                "a move puts the replicas of {} on one node",
                app.name()
            );
        }
        Ok(())
    }

    fn could_take(&self, world: &World, node: &Node, pod: &Pod) -> bool {
        !pod.is_on(&node.name)
            && self.drifted_at(world, node).is_none()
            && world.would_fit(pod, node)
    }

    /// A plan that nothing has disturbed keeps replicas apart, and uses more zones than one.
    pub fn audit_first_plan(&self, world: &World) -> Result<(), String> {
        // The later pods of an ordered StatefulSet are in no plan, and take other pods' places.
        let is_ordered = |app: &App| app.kind == Kind::StatefulSet { is_ordered: true };
        let is_followed = self.scenario.steering && !self.scenario.apps.iter().any(is_ordered);
        let is_steered = is_followed && self.scenario.unmanaged.is_empty();
        let is_preempted = self.ledger.tally.preemptions > 0 && !self.scenario.has_limits();
        require!(!(is_steered && is_preempted), "the plan has a pod preempted");
        let bought = world.store.nodes().filter(|node| is_managed(node));
        // A volume has its zone, and the first pod of any spread goes to the first.
        let pins = |app: &App| {
            app.storage().is_some() || (app.rule, app.replicas) == (Some(Rule::ZoneSpread), 1)
        };
        let is_pinned = self.scenario.apps.iter().any(pins);
        let zones: BTreeSet<_> = world.store.nodes().map(|node| node.label(labels::ZONE)).collect();
        require!(is_pinned || zones.len() > 1 || bought.count() < 2, "the plan is all in one zone");
        let bought_at =
            |node: &Node| second(&claim_of(world, node)?["metadata"]["creationTimestamp"]);
        let first_purchase = world.store.nodes().filter_map(|node| bought_at(node)).min();
        // Room that a Job has left since, or whose pod went elsewhere, was not there to plan with.
        let has_gained_room = |node: &Node| {
            let planned =
                claim_of(world, node).map(|it| &it["spec"]["resources"]["requests"]["pods"]);
            let planned = planned.and_then(|pods| text(pods).parse().ok()).unwrap_or(0);
            world.store.pods().any(|pod| pod.has_finished && pod.is_on(&node.name))
                || world.store.pods_on(&node.name).count() < planned
        };
        for app in self.scenario.apps.iter().filter(|_| is_followed) {
            let only = only_host(world, app).filter(|(node, _)| is_managed(node));
            let Some((_, pod)) = only else { continue };
            let mut planned = world
                .store
                .nodes()
                .filter(|node| bought_at(node) <= first_purchase && !has_gained_room(node));
            require!(
                !planned.any(|other| self.could_take(world, other, pod)),
                "the plan puts the replicas of {} on one node",
                app.name()
            );
        }
        Ok(())
    }
}
