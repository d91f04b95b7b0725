//! Why a pod has no node: a value to inspect, and its wording.

use std::fmt;

use indexmap::IndexMap;

use crate::{Decimal, HostPort, Quantity, Requirement, Taint};

/// Why a pod has no node. It displays as one line for a person to act on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// No existing node takes the pod, and there is no pool to buy from.
    NoPools,
    /// No existing node takes the pod, and it may not have a new one.
    ExistingOnly,
    /// The pod has a rule that the solver cannot plan for.
    Unsupported(String),
    /// Each pool's name with what rules it out, the nearest miss first.
    Pools(Vec<(String, Obstacle)>),
}

/// What rules a pool out for a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Obstacle {
    /// The pool can launch nothing at all.
    #[non_exhaustive]
    NoOfferings {
        /// The pool's own requirement that excludes the last offering, if it had any.
        requirement: Option<Requirement>,
    },
    /// The pod does not tolerate this taint of the pool.
    Taint(Taint),
    /// No node of the pool meets a requirement, together with the pod's others.
    #[non_exhaustive]
    Requirement {
        /// The requirement.
        requirement: Requirement,
        /// Whether it comes from one of the pod's volumes.
        from_volume: bool,
        /// The values that the label has on the nodes that are otherwise suitable.
        offered: Vec<String>,
    },
    /// No type has room for the pod beside its daemons.
    #[non_exhaustive]
    Resource {
        /// The resource that the nearest type lacks.
        resource: String,
        /// What the pod requests.
        needed: Quantity,
        /// The type that comes nearest to holding the pod.
        instance_type: String,
        /// What that type has left after its daemons.
        available: Quantity,
    },
    /// A daemon holds this port on every node that is otherwise suitable.
    HostPort(HostPort),
    /// Too few types hold the pod to keep the pool's `minValues`.
    #[non_exhaustive]
    MinValues {
        /// The label.
        key: String,
        /// How many distinct values the pool asks for.
        needed: usize,
        /// How many there are among the types that hold the pod.
        available: usize,
    },
    /// Another node would take the pool over a limit.
    #[non_exhaustive]
    Limit {
        /// The limited resource.
        resource: String,
        /// The pool's limit.
        limit: Quantity,
        /// What is left of it after the plan.
        remaining: Quantity,
        /// What the smallest suitable node would take.
        needed: Quantity,
    },
    /// The offerings that suit the pod draw on this stock, which has run out.
    Stock(String),
    /// Another node would pass the problem's [cap on nodes](crate::Problem::set_max_nodes).
    MaxNodes,
    /// Another node would pass the problem's [cap on price](crate::Problem::set_max_price).
    #[non_exhaustive]
    MaxPrice {
        /// What is left of the cap after the plan.
        remaining: Decimal,
        /// The price of the cheapest suitable node.
        needed: Decimal,
    },
    /// Every domain that the pool offers the pod would break a spread.
    #[non_exhaustive]
    Spread {
        /// The topology key.
        key: String,
        /// The constraint's `maxSkew`.
        max_skew: u32,
        /// The constraint's `minDomains`.
        min_domains: u32,
        /// How many matching pods each domain holds after the plan.
        counts: Vec<(String, u32)>,
    },
    /// No domain that the pool offers holds a pod that the affinity selects.
    #[non_exhaustive]
    Affinity {
        /// The topology key.
        key: String,
        /// The selector, in words.
        selector: String,
        /// How many such pods run or are planned, anywhere.
        matching: u32,
    },
    /// Every domain that the pool offers holds a pod that this one may not join.
    #[non_exhaustive]
    AntiAffinity {
        /// The topology key.
        key: String,
        /// The selector, in words.
        selector: String,
        /// Whether the term is the pod's own, not another pod's.
        own: bool,
    },
    /// The pool's nodes lack the label that a spread or an affinity is about.
    MissingTopologyKey(String),
    /// A node for the pod would keep other pods out, of which there are more or more urgent ones. It
    /// would run a daemon that their rules avoid, or open a domain that their spread cannot fill.
    OtherPods,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoPools => f.write_str("no existing node takes it, and there is no usable pool"),
            Self::ExistingOnly => {
                f.write_str("no existing node takes it, and it may not have a new one")
            }
            Self::Unsupported(rule) => write!(f, "not supported: {rule}"),
            Self::Pools(pools) => {
                let mut alike = IndexMap::<String, Vec<String>>::new();
                for (pool, obstacle) in pools {
                    alike.entry(obstacle.to_string()).or_default().push(pool.clone());
                }
                alike.iter().enumerate().try_for_each(|(index, (why, names))| {
                    let separator = if index == 0 { "" } else { "; " };
                    let plural = if names.len() == 1 { "" } else { "s" };
                    let nearest = if index == 0 && alike.len() > 1 { " (nearest)" } else { "" };
                    write!(f, "{separator}pool{plural} {}{nearest}: {why}", brief(names))
                })
            }
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoOfferings { requirement: None } => f.write_str("no offering is available"),
            Self::NoOfferings { requirement: Some(requirement) } => {
                write!(f, "no available offering meets the pool's own {requirement}")
            }
            Self::Taint(taint) => write!(f, "does not tolerate taint {taint}"),
            Self::Requirement { requirement, from_volume, offered } => {
                let who = if *from_volume { "a volume " } else { "" };
                if !requirement.is_satisfiable() {
                    let key = requirement.key();
                    write!(f, "{who}has requirements on {key} that contradict each other")
                } else if offered.is_empty() {
                    write!(f, "{who}needs {requirement}, but its nodes lack that label")
                } else {
                    write!(f, "{who}needs {requirement}, but its nodes offer {}", brief(offered))
                }
            }
            Self::Resource { resource, needed, instance_type, available } => write!(
                f,
                "needs {needed} of {resource}, but the nearest type, {instance_type}, has \
                 {available} after daemons"
            ),
            Self::HostPort(port) => write!(f, "host port {port} is held by a daemon"),
            Self::MinValues { key, needed, available } => write!(
                f,
                "minValues asks for {needed} values of {key}, but the types that hold the pod \
                 have {available}"
            ),
            Self::Limit { resource, limit, remaining, needed } => write!(
                f,
                "its {resource} limit of {limit} has {remaining} left, and the smallest node that \
                 holds the pod takes {needed}"
            ),
            Self::Stock(name) => write!(f, "only {name} suits the pod, and none of it is left"),
            Self::MaxNodes => f.write_str("the cap on nodes is reached"),
            Self::MaxPrice { remaining, needed } => write!(
                f,
                "the cap on cost has {remaining} left, and a node that holds the pod costs {needed}"
            ),
            Self::Spread { key, max_skew, min_domains, counts } => {
                let held: Vec<String> =
                    counts.iter().map(|(domain, pods)| format!("{domain} has {pods}")).collect();
                write!(f, "spread over {key} would exceed maxSkew {max_skew}")?;
                if !held.is_empty() {
                    write!(f, " ({})", brief(&held))?;
                }
                if *min_domains > 1 && counts.len() < *min_domains as usize {
                    write!(f, ", with fewer domains than minDomains {min_domains}")?;
                }
                Ok(())
            }
            Self::Affinity { key, selector, matching: 0 } => write!(
                f,
                "must share a {key} with pods matching {selector}, but none runs or could be placed"
            ),
            Self::Affinity { key, selector, .. } => {
                write!(
                    f,
                    "must share a {key} with pods matching {selector}, and there is no room beside them"
                )
            }
            Self::AntiAffinity { key, selector, own: true } => {
                write!(f, "must avoid pods matching {selector}, which are in every {key} on offer")
            }
            Self::AntiAffinity { key, selector, own: false } => {
                write!(f, "pods that avoid {selector} are in every {key} on offer")
            }
            Self::MissingTopologyKey(key) => write!(f, "its nodes lack the topology label {key}"),
            Self::OtherPods => f.write_str(
                "a node for it would break the spread or anti-affinity of other pods in the plan",
            ),
        }
    }
}

/// A list cut short enough for an event.
fn brief(entries: &[String]) -> String {
    const SHOWN: usize = 6;
    match entries.split_at_checked(SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => {
            format!("{} and {} more", shown.join(", "), rest.len())
        }
        _ => entries.join(", "),
    }
}
