//! One node, drawn as a bar for each resource.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use dovetail_planner::cluster::{Cluster, PodName};
use dovetail_resources::{CPU, EPHEMERAL_STORAGE, MEMORY, PODS, Quantity};
use maud::{Markup, html};
use rust_decimal::Decimal;

use crate::money;
use crate::report::{NodeResources, grouped, workload_of};
use crate::terminal::{count, printable};

/// Pods with less of a bar than this are drawn as one, or the lines between them would hide them.
const MIN_SEGMENT_PERCENT: f64 = 1.0;

pub struct Card<'a> {
    pub group: String,
    pub title: String,
    pub price: Option<Decimal>,
    pub remark: Option<String>,
    pub resources: NodeResources,
    pub pods: Vec<PodName>,
    /// It knows what the pods request.
    pub cluster: &'a Cluster,
}

impl<'a> Card<'a> {
    /// A machine that exists, with its own pods and the `arriving` ones.
    pub fn of_machine(
        name: &str,
        group: String,
        arriving: &[PodName],
        cluster: &'a Cluster,
    ) -> Option<Self> {
        let load = cluster.load(name)?;
        let pods = [&load.pods, arriving].concat();
        let resources =
            NodeResources::new([load.capacity, load.allocatable, load.daemons], &pods, cluster);
        Some(Self {
            group,
            title: name.to_owned(),
            price: None,
            remark: None,
            resources,
            pods,
            cluster,
        })
    }

    pub fn draw(&self, currency: &str) -> Markup {
        let requested = self.pods.iter().filter_map(|pod| self.cluster.requests(pod));
        let names = requested.flat_map(|requests| requests.iter().map(|(name, _)| name));
        let others: BTreeSet<_> =
            names.filter(|name| ![CPU, MEMORY, PODS, EPHEMERAL_STORAGE].contains(name)).collect();
        html! {
            article.card {
                header {
                    span { (printable(&self.title)) }
                    @if let Some(price) = self.price { span.faint { (money::amount(currency, price, 4)) } }
                }
                @for resource in [CPU, MEMORY].into_iter().chain(others) { (self.bar(resource)) }
                @if let Some(remark) = &self.remark { p { (printable(remark)) } }
                details {
                    summary { (count(self.pods.len(), "pod")) }
                    pre { @for pod in &self.pods { (printable(pod.as_str())) "\n" } }
                }
            }
        }
    }

    fn bar(&self, resource: &str) -> Markup {
        let NodeResources { capacity, allocatable, daemons, .. } = &self.resources;
        let [capacity, allocatable, daemons] =
            [capacity, allocatable, daemons].map(|it| it.get(resource));
        let request = |pod: &PodName| self.cluster.requests(pod).map(|it| it.get(resource));
        let used = daemons + self.pods.iter().filter_map(request).sum();
        let share = |part: Quantity, whole: Quantity| {
            100.0 * part.millis() as f64 / whole.millis().max(1) as f64
        };
        let segment = |class: &str, what: &str, amount: Quantity, style: &str| {
            let style = format!("flex:{:.2};{style}", share(amount, capacity.max(used)));
            let title = format!("{}: {}", printable(what), readable(resource, amount));
            html! { @if amount > Quantity::ZERO { i class=(class) style=(style) title=(title) {} } }
        };
        html! {
            div.gauge {
                span { (if resource == MEMORY { "mem".into() } else { printable(resource) }) }
                div.bar {
                    (segment("daemons", "daemons", daemons, ""))
                    @for (workload, pods) in grouped(&self.pods, |pod| workload_of(pod.as_str())) {
                        @let amount = pods.iter().filter_map(|pod| request(pod)).sum();
                        @let each = share(amount, capacity) / pods.len() as f64;
                        @let parts = if each >= MIN_SEGMENT_PERCENT { pods.len() } else { 1 };
                        @let style = format!("--h:{};--n:{parts}", hue(workload));
                        (segment("pods", &format!("{workload} ×{}", pods.len()), amount, &style))
                    }
                    (segment("spare", "spare", allocatable - used, ""))
                    (segment("reserved", "reserved", capacity - allocatable, ""))
                }
                span.number { (format!("{:.0}%", share(used, allocatable).floor())) }
            }
        }
    }
}

/// A workload has one colour on every node.
fn hue(workload: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(workload) % 360
}

fn readable(resource: &str, amount: Quantity) -> String {
    match resource {
        MEMORY => format!("{}Mi", amount.units() >> 20),
        _ => amount.to_string(),
    }
}
