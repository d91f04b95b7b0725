//! kube-scheduler's required rules between pods, as counts that change while a move's pods leave.

use std::ptr;
use std::sync::Arc;

use dovetail_solver::{HOSTNAME, Labels};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::layout::{Host, Layout};
use super::{Exit, Leaver};
use crate::annotations::released_labels;
use crate::cluster::{PodRecord, Profile, RequiredSpread, Term};

/// One spread or term, and the pods that it counts in each domain.
#[derive(Clone)]
pub(super) struct Rule {
    test: Test,
    counts: FxHashMap<usize, Count>,
}

#[derive(Clone, Copy)]
enum Test {
    /// Without a floor, the skew is counted from zero.
    Spread {
        max_skew: i64,
        has_floor: bool,
    },
    Affinity,
    AntiAffinity,
}

/// It is a range, since a move does not choose when every pod goes.
#[derive(Clone, Copy, Default)]
struct Count {
    least: i64,
    most: i64,
}

/// What a rule has to do with one leaver.
#[derive(Clone, Copy)]
pub(super) struct Stake {
    pub leaver: usize,
    /// The domains in which the pod and its replacement pod count, if they do.
    from: Option<usize>,
    to: Option<usize>,
    /// Whether the pod still counts when its replacement pod is bound.
    lingers: bool,
    /// The domain that must admit the replacement pod, if the rule binds it.
    wanted: Option<usize>,
}

impl Stake {
    pub(super) fn is_bound(&self) -> bool {
        self.wanted.is_some()
    }

    pub(super) fn changes_counts(&self) -> bool {
        self.from != self.to || self.lingers
    }
}

impl Rule {
    fn add(&mut self, domain: Option<usize>, least: i64, most: i64) {
        if let Some(domain) = domain {
            let count = self.counts.entry(domain).or_default();
            *count = Count { least: count.least + least, most: count.most + most };
        }
    }

    pub(super) fn evict(&mut self, stake: &Stake) {
        self.add(stake.from.filter(|_| !stake.lingers), -1, -1);
    }

    /// Undoes [`evict`](Self::evict).
    pub(super) fn put_back(&mut self, stake: &Stake) {
        self.add(stake.from.filter(|_| !stake.lingers), 1, 1);
    }

    /// From then on, a surged pod may go at any moment.
    pub(super) fn bind(&mut self, stake: &Stake) {
        self.add(stake.to, 1, 1);
        self.add(stake.from.filter(|_| stake.lingers), -1, 0);
    }

    pub(super) fn end_surge(&mut self, stake: &Stake) {
        self.add(stake.from.filter(|_| stake.lingers), 0, -1);
    }

    /// Whether the replacement pod is admitted, whatever the counts are within their ranges.
    pub(super) fn admits(&self, stake: &Stake) -> bool {
        let Some(domain) = stake.wanted else { return true };
        let here = self.counts.get(&domain).copied().unwrap_or_default();
        let mut others = self.counts.iter().filter(|(at, _)| **at != domain).map(|(_, it)| it);
        let counts_itself = stake.to.is_some();
        match self.test {
            Test::Spread { max_skew, has_floor } => {
                let floor = here.most + i64::from(counts_itself) - max_skew;
                floor <= 0 || (has_floor && others.all(|count| count.least >= floor))
            }
            // The first of some pods with affinity to each other has none to join.
            Test::Affinity => here.least > 0 || (counts_itself && others.all(|it| it.most == 0)),
            Test::AntiAffinity => here.most == 0,
        }
    }

    /// Whether it admits every replacement pod in every order, as most spreads over hosts do.
    fn is_slack(&self, stakes: &[Stake]) -> bool {
        let mut widest = self.clone();
        for stake in stakes {
            widest.add(stake.from, -1, 0);
            widest.add(stake.to, 0, 1);
        }
        stakes.iter().all(|stake| {
            let own = [stake.from.filter(|_| !stake.lingers), stake.to];
            own.into_iter().for_each(|domain| widest.add(domain, 0, -1));
            let admits = widest.admits(stake);
            own.into_iter().for_each(|domain| widest.add(domain, 0, 1));
            admits
        })
    }
}

/// The leavers' rules that some order would break, each with the leavers whose order it bears on.
pub(super) fn binding<'a>(
    leavers: &[Leaver<'a>],
    layout: &mut Layout<'a>,
) -> Vec<(Rule, Vec<Stake>)> {
    let mut by_profile = IndexMap::<_, Vec<usize>, FxBuildHasher>::default();
    for (at, leaver) in leavers.iter().enumerate() {
        by_profile.entry(Arc::as_ptr(&leaver.pod.profile)).or_default().push(at);
    }
    let positions = leavers.iter().enumerate().map(|(at, it)| (ptr::from_ref(it.pod), at));
    let mut reader = Reader { leavers, positions: positions.collect(), layout };
    let mut rules = Vec::new();
    for holders in by_profile.values() {
        let profile = &*leavers[holders[0]].pod.profile;
        rules.extend(profile.required_spreads.iter().map(|it| reader.spread(it, profile, holders)));
        rules.extend(profile.affinities().map(|term| reader.affinity(term, profile, holders)));
        // No replacement pod comes to a host that another pod has yet to leave.
        for term in profile.anti_affinities().filter(|term| term.key != HOSTNAME) {
            rules.extend(reader.anti_affinity(term, profile, holders));
        }
    }
    rules.retain(|(rule, stakes)| !rule.is_slack(stakes));
    rules
}

struct Reader<'s, 'a> {
    leavers: &'s [Leaver<'a>],
    /// By the address of each leaver's pod.
    positions: FxHashMap<*const PodRecord, usize>,
    layout: &'s mut Layout<'a>,
}

/// The pods that a rule counts.
#[derive(Default)]
struct Counted {
    /// The host of each pod that does not leave.
    staying: Vec<usize>,
    /// Each leaver, with whether it lingers.
    leaving: Vec<(usize, bool)>,
}

impl<'a> Reader<'_, 'a> {
    fn spread(
        &mut self,
        spread: &'a RequiredSpread,
        profile: &Profile,
        holders: &[usize],
    ) -> (Rule, Vec<Stake>) {
        let selects = |namespace: &str, labels: &Labels| {
            namespace == profile.base.namespace() && spread.selects(labels)
        };
        let counts =
            |it: &PodRecord| !it.is_terminating() && selects(it.name.namespace(), &it.labels);
        let pods = self.layout.pods(&spread.selector, counts);
        let (counted, topology) = (self.counted(pods, selects), self.layout.topology(&spread.key));
        let is_eligible = |host: usize| is_eligible(&self.layout.hosts[host], spread, profile);
        let domain = |host: usize| topology.domains[host].filter(|_| is_eligible(host));
        let max_skew = spread.max_skew.into();
        let (mut rule, stakes) =
            self.rule(Test::Spread { max_skew, has_floor: false }, &counted, holders, domain);
        // The search for an empty domain can take every node, and most spreads need no floor.
        if !rule.is_slack(&stakes) {
            let is_empty = |(at, hosts): (usize, &Vec<usize>)| {
                !rule.counts.contains_key(&at) && hosts.iter().any(|&host| is_eligible(host))
            };
            let has_floor = rule.counts.len() >= spread.min_domains as usize
                && !topology.hosts.iter().enumerate().any(is_empty);
            rule.test = Test::Spread { max_skew, has_floor };
        }
        (rule, stakes)
    }

    fn affinity(
        &mut self,
        term: &'a Term,
        profile: &Profile,
        holders: &[usize],
    ) -> (Rule, Vec<Stake>) {
        let (cluster, own) = (self.layout.cluster, profile.base.namespace());
        // One pod must meet all the terms.
        let counted = self.selected(term, |namespace, labels| {
            profile.affinities().all(|term| term.selects(own, namespace, labels, cluster))
        });
        let topology = self.layout.topology(&term.key);
        self.rule(Test::Affinity, &counted, holders, |host| topology.domains[host])
    }

    /// A term keeps its holders from the pods that it selects, and those from its holders.
    fn anti_affinity(
        &mut self,
        term: &'a Term,
        profile: &Profile,
        holders: &[usize],
    ) -> [(Rule, Vec<Stake>); 2] {
        let (cluster, own) = (self.layout.cluster, profile.base.namespace());
        let selected =
            self.selected(term, |namespace, labels| term.selects(own, namespace, labels, cluster));
        let shunned: Vec<_> = selected.leaving.iter().map(|(at, _)| *at).collect();
        let leaving = holders.iter().map(|&at| (at, self.leavers[at].exit == Exit::Surged));
        let repelling = Counted { staying: Vec::new(), leaving: leaving.collect() };
        let topology = self.layout.topology(&term.key);
        [(selected, holders), (repelling, &shunned)].map(|(counted, bound)| {
            self.rule(Test::AntiAffinity, &counted, bound, |host| topology.domains[host])
        })
    }

    fn selected(&mut self, term: &'a Term, selects: impl Fn(&str, &Labels) -> bool) -> Counted {
        let pods = self.layout.pods(&term.selector, |it| selects(it.name.namespace(), &it.labels));
        self.counted(pods, selects)
    }

    fn counted(
        &self,
        pods: Vec<(&PodRecord, usize)>,
        selects: impl Fn(&str, &Labels) -> bool,
    ) -> Counted {
        let mut counted =
            Counted { staying: self.layout.new_daemons(&selects), leaving: Vec::new() };
        for (pod, host) in pods {
            match self.positions.get(&ptr::from_ref(pod)) {
                Some(&at) => {
                    let lingers = self.leavers[at].exit == Exit::Surged
                        && selects(pod.name.namespace(), &released_labels(&pod.labels));
                    counted.leaving.push((at, lingers));
                }
                None => counted.staying.push(host),
            }
        }
        counted
    }

    /// The rule that counts some pods and binds some leavers, given each host's domain.
    fn rule(
        &self,
        test: Test,
        counted: &Counted,
        bound: &[usize],
        domain: impl Fn(usize) -> Option<usize>,
    ) -> (Rule, Vec<Stake>) {
        let mut rule = Rule { test, counts: FxHashMap::default() };
        counted.staying.iter().for_each(|&host| rule.add(domain(host), 1, 1));
        let mut stakes = IndexMap::<_, _, FxBuildHasher>::default();
        for &(leaver, lingers) in &counted.leaving {
            let Leaver { from, to, exit, .. } = self.leavers[leaver];
            let (from, to) = (domain(from), to.and_then(&domain));
            rule.add(from, 1, 1);
            rule.add(to, 0, 0);
            if exit != Exit::Unordered {
                stakes.insert(leaver, Stake { leaver, from, to, lingers, wanted: None });
            } else if from != to {
                rule.add(from, -1, 0);
                rule.add(to, 0, 1);
            }
        }
        for &leaver in bound.iter().filter(|&&at| self.leavers[at].exit != Exit::Unordered) {
            let uncounted = Stake { leaver, from: None, to: None, lingers: false, wanted: None };
            stakes.entry(leaver).or_insert(uncounted).wanted =
                self.leavers[leaver].to.and_then(&domain);
        }
        (rule, stakes.into_values().filter(|it| it.is_bound() || it.changes_counts()).collect())
    }
}

/// Whether a host takes part in a spread. It must have the keys of all the pod's spreads.
fn is_eligible(host: &Host, spread: &RequiredSpread, profile: &Profile) -> bool {
    let has_key = |it: &RequiredSpread| it.key == HOSTNAME || host.labels.contains_key(&it.key);
    let is_tolerated = || !host.taints.iter().any(|it| it.forbids(profile.base.tolerations()));
    host.is_present
        && profile.required_spreads.iter().all(has_key)
        && (!spread.honors_node_affinity || profile.base.accepts_node(&host.labels, &[]))
        && (!spread.honors_taints || is_tolerated())
}
