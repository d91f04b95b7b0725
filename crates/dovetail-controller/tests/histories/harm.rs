//! The harm that moves and steering must not do, judged by what happens to nodes and pods.
//!
//! The controller answers for every pod that it takes down, except on a node that died or that a
//! user deleted. It does not answer for a change that its watches had not yet brought it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::app::{App, Kind, Rule};
use super::cloud::cents_an_hour;
use super::invariants::require;
use super::scenario::WORK_GRACE_SECONDS;
use super::scheduler::Host;
use super::store::{CLAIMS, is_deleted, is_true, name, text, this_second};
use super::views::{Node, Pod, cpus, second};
use super::world::World;

/// The claims that a replacement stands for.
fn replaces(claim: &Value) -> impl Iterator<Item = &str> {
    text(&claim["metadata"]["annotations"]["dovetail/replaces"]).split(',')
}

impl World {
    /// Runs a check, and keeps the history's first violation.
    pub fn audit(&mut self, check: impl FnOnce(&mut Self) -> Result<(), String>) {
        if let Err(violation) = check(self) {
            self.ledger.violation.get_or_insert(violation);
        }
    }

    /// Nodes in service stay open.
    pub fn audit_node_edit(&mut self, edited: &Value) -> Result<(), String> {
        let (old, new) = (&self.store.nodes[name(edited)], Node::read(edited));
        let name = &new.name;
        require!(old.is_managed(), "{name} is marked, and is not the controller's");
        require!(
            old.exclusion.as_deref() != Some("true")
                || new.exclusion == old.exclusion
                || self.is_going(&new),
            "{name} loses the label that a user gave it"
        );
        if new.is_retiring() && !old.is_retiring() {
            self.ledger.retiring_since.insert(name.clone(), this_second());
        }
        let is_closed = new.taints.iter().any(|taint| taint.closes && !old.taints.contains(taint));
        if !is_closed || !self.ledger.served.contains(name) || self.is_going(&new) {
            return Ok(());
        }
        // Only as many nodes can be said to be retiring as the pool's budget allows. A replacement
        // that is withdrawn has the share of the node that it was to replace.
        let claim = self.store.claim_of(&new);
        let stands_for = |node: &Node| {
            let replaced = self.store.claim_of(node).map(super::store::name);
            claim.into_iter().flat_map(replaces).any(|it| Some(it) == replaced)
        };
        let others =
            self.store.nodes.values().filter(|node| node.name != *name && !stands_for(node));
        let retiring = others.filter(|node| node.is_retiring() && !self.is_going(node)).count();
        require!(
            new.is_retiring() && retiring < self.scenario.budget,
            "{name} is closed while in service"
        );
        Ok(())
    }

    fn is_going(&self, node: &Node) -> bool {
        node.is_deleted || self.store.claim_of(node).is_none_or(is_deleted)
    }

    /// Notes the nodes that return to service beside a replacement that runs a workload.
    pub fn audit_claim_edit(&mut self, edited: &Value) -> Result<(), String> {
        let stored = self.store.get(CLAIMS, name(edited)).unwrap();
        let mut nodes = self.store.nodes.values();
        let node = nodes.find(|node| stored["status"]["providerID"] == node.provider_id);
        if node.is_some_and(|node| self.ledger.served.contains(&node.name)) {
            let kept = replaces(stored).filter(|claim| replaces(edited).all(|it| it != *claim));
            self.ledger.kept.extend(kept.map(str::to_owned));
        }
        Ok(())
    }

    /// A pod leaves its ReplicaSet only where two of it may run.
    pub fn audit_pod_edit(&mut self, edited: &Value) -> Result<(), String> {
        let (old, new) = (self.store.pods[name(edited)].clone(), Pod::read(edited));
        if old.revision.is_some() && new.revision.is_none() {
            require!(self.app(&old).can_double(), "{} is doubled, and must not be", old.name);
            self.ledger.tally.surges += 1;
            self.ledger.record_vacancy(&old);
        }
        Ok(())
    }

    /// The pods that are left on a machine end with it.
    pub fn audit_termination(&mut self, provider_id: &str) -> Result<(), String> {
        let on_it =
            |pod: &Pod| self.store.node_of(pod).is_some_and(|it| it.provider_id == provider_id);
        let pods = self.store.pods_where(|pod| on_it(pod) && self.is_alive(provider_id));
        pods.iter().try_for_each(|pod| self.audit_eviction(pod))
    }

    pub fn audit_eviction(&mut self, pod: &Pod) -> Result<(), String> {
        let is_workload = pod.is_active() && pod.home.is_none();
        let Some(node) = self.store.node_of(pod).filter(|_| is_workload).cloned() else {
            return Ok(());
        };
        let is_balanced = node.exclusion.is_none() && pod.started.is_some();
        require!(!is_balanced, "{} loses a pod while in load balancers", node.name);
        let app = self.app(pod);
        if self.ledger.is_condemned(&node) {
            self.ledger.disturb(app.index);
            return Ok(());
        }
        self.ledger.record_eviction(pod);
        self.ledger.record_vacancy(pod);
        if app.is_work() {
            return self.audit_work(pod, &app, &node);
        }
        self.ledger.accounts[app.index].was_apart |= self.nodes_of(&app).len() > 1;
        // A pool's grace period ends the wait of a drifted node, for a budget or for readiness.
        let is_overruled = self.scenario.termination_grace.is_some_and(|grace| {
            let since = self.ledger.retiring_since.get(&node.name);
            let is_overdue = since.is_some_and(|since| this_second() >= since + grace);
            let is_stuck = is_overdue || self.ledger.blocked.contains(&pod.serial);
            is_stuck && node.is_deleted && self.drifted_at(&node).is_some()
        });
        if pod.is_ready && !is_overruled {
            self.audit_availability(pod, &app, &node)
        } else {
            Ok(())
        }
    }

    /// When the pool's template first differed from the one that the node was made from.
    pub fn drifted_at(&self, node: &Node) -> Option<i64> {
        let edition = text(&self.store.claim_of(node)?["metadata"]["labels"]["edition"]);
        self.ledger.editions.get(edition.parse().unwrap_or(0)).copied()
    }

    /// Work in progress is not killed for price, and drift gives it time to finish.
    fn audit_work(&self, pod: &Pod, app: &App, node: &Node) -> Result<(), String> {
        if app.is_safe_to_evict || pod.started.is_none_or(|at| at >= self.ledger.informed_until) {
            return Ok(());
        }
        let Some(drifted_at) = self.drifted_at(node) else {
            return Err(format!("{} is work, and is killed for price", pod.name));
        };
        let grace = WORK_GRACE_SECONDS.min(self.scenario.termination_grace.unwrap_or(i64::MAX));
        require!(
            this_second() >= drifted_at + grace,
            "{} is work, and is killed too soon",
            pod.name
        );
        Ok(())
    }

    /// No move takes a workload down, and a lone replica's successor starts first.
    fn audit_availability(&mut self, pod: &Pod, app: &App, node: &Node) -> Result<(), String> {
        let left = self.store.pods_where(|it| it.app == app.index && it.is_serving()).len() - 1;
        let account = &mut self.ledger.accounts[app.index];
        account.unready = (account.unready + 1).min(app.replicas.saturating_sub(left));
        let (unready, name) = (account.unready, &pod.name);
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
        } else if self.drifted_at(node).is_none() {
            let (saving, price) = (self.saving(node), cents_an_hour(node.cpus));
            require!(
                saving * 4 >= price,
                "{name} is a lone replica, and is moved for {saving} cents"
            );
        }
        Ok(())
    }

    /// What the move that retires a node saves, in cents an hour.
    fn saving(&self, node: &Node) -> i64 {
        let claims = self.store.all(CLAIMS);
        let own = self.store.claim_of(node).map_or("", name);
        let replacements = claims.clone().filter(|claim| replaces(claim).any(|it| it == own));
        let retired = claims.filter(|claim| is_true(claim, "DisruptionReason"));
        let price = |claim| cents_an_hour(cpus(claim));
        retired.map(price).sum::<i64>() - replacements.map(price).sum::<i64>()
    }

    fn nodes_of(&self, app: &App) -> BTreeSet<Option<&str>> {
        let pods = self.store.pods.values().filter(|pod| pod.app == app.index && pod.is_active());
        pods.map(|pod| pod.node.as_deref()).collect()
    }

    /// The one node that has all of an app's replicas, if it has several.
    fn only_host<'a>(&self, app: &App, hosts: &'a [Host]) -> Option<(&'a Host, &'a Pod)> {
        hosts.iter().filter(|_| app.is_service() && app.replicas > 1).find_map(|host| {
            let own = host.pods.iter().filter(|it| it.app == app.index && it.is_active());
            let own: Vec<_> = own.filter(|pod| pod.node.is_some()).collect();
            (own.len() >= app.replicas && self.nodes_of(app).len() == 1).then(|| (host, &**own[0]))
        })
    }

    /// A move does not lead replicas onto one node while another could serve. That is judged when
    /// the move is over, since the room on the other may be meant for pods that follow.
    pub fn audit_placement(&mut self) -> Result<(), String> {
        let tally = &mut self.ledger.tally;
        tally.most_pods = tally.most_pods.max(self.store.pods.len());
        let is_moving = self.store.nodes.values().any(|node| !node.taints.is_empty());
        if is_moving || self.ledger.accounts.iter().all(|account| account.diversion.is_none()) {
            return Ok(());
        }
        let hosts = self.hosts();
        for app in &self.scenario.apps {
            let account = &mut self.ledger.accounts[app.index];
            let (diversion, was_apart) =
                (account.diversion.take(), std::mem::take(&mut account.was_apart));
            let Some((chosen, others)) = diversion.filter(|_| was_apart) else { continue };
            let Some((host, pod)) = self.only_host(app, &hosts) else { continue };
            let mut others = hosts.iter().filter(|other| others.contains(&other.node.name));
            require!(
                host.node.name != chosen
                    || !others.any(|other| self.could_take(other, pod, &hosts)),
                "a move puts the replicas of {} on one node",
                app.name()
            );
        }
        Ok(())
    }

    fn could_take(&self, host: &Host, pod: &Pod, hosts: &[Host]) -> bool {
        !pod.is_on(&host.node.name)
            && self.drifted_at(&host.node).is_none()
            && self.suits(host, pod, hosts)
            && self.has_room(host, pod, |_| false)
    }

    /// A plan that nothing has disturbed keeps replicas apart, and uses more zones than one.
    pub fn audit_first_plan(&self) -> Result<(), String> {
        // The later pods of an ordered StatefulSet are in no plan.
        let is_ordered = |app: &App| app.kind == Kind::StatefulSet { is_ordered: true };
        let is_steered = self.scenario.steering
            && self.scenario.unmanaged.is_empty()
            && !self.scenario.apps.iter().any(is_ordered);
        let is_preempted = self.ledger.tally.preemptions > 0 && !self.scenario.has_limits();
        require!(!(is_steered && is_preempted), "the plan has a pod preempted");
        let hosts = self.hosts();
        let bought = hosts.iter().filter(|host| host.node.is_managed());
        // A volume has its zone, and the first pod of any spread goes to the first.
        let pins = |app: &App| {
            app.storage().is_some() || (app.rule, app.replicas) == (Some(Rule::ZoneSpread), 1)
        };
        let is_pinned = self.scenario.apps.iter().any(pins);
        let zones: BTreeSet<_> = hosts.iter().map(|host| host.node.zone).collect();
        require!(is_pinned || zones.len() > 1 || bought.count() < 2, "the plan is all in one zone");
        let bought_at =
            |node: &Node| second(&self.store.claim_of(node)?["metadata"]["creationTimestamp"]);
        let first_purchase = hosts.iter().filter_map(|host| bought_at(&host.node)).min();
        let has_gained_room = |host: &Host| {
            self.store.pods.values().any(|pod| pod.has_finished && pod.is_on(&host.node.name))
        };
        for app in self.scenario.apps.iter().filter(|_| self.scenario.steering) {
            let only = self.only_host(app, &hosts).filter(|(host, _)| host.node.is_managed());
            let Some((_, pod)) = only else { continue };
            let mut planned = hosts
                .iter()
                .filter(|host| bought_at(&host.node) <= first_purchase && !has_gained_room(host));
            require!(
                !planned.any(|other| self.could_take(other, pod, &hosts)),
                "the plan puts the replicas of {} on one node",
                app.name()
            );
        }
        Ok(())
    }
}
