//! What the API server does to a pod as it is created.
//!
//! The planner itself applies `hostNetwork`'s ports, `matchLabelKeys` and the default StorageClass.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{LimitRange, LimitRangeItem, Pod, PodSpec, ResourceRequirements};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::kinds::{Kind, SPEC, TEMPLATE_SPEC};
use super::packed_pod::{PackedPod, Shared};
use super::pod_validation::amount;
use super::store::{ObjectStore, Pack};
use super::{Replicas, containers_mut, namespace_of};
use crate::Caveat;
use crate::diagnostic::{Diagnostics, Origin, Problem};
use crate::parse::{LazyPath, quoted};

/// Every cluster has these classes.
const SYSTEM_PRIORITIES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

type Amounts = Option<BTreeMap<String, Quantity>>;

pub struct Admission<'a> {
    limit_ranges: &'a ObjectStore<LimitRange>,
    runtime_classes: &'a ObjectStore<RuntimeClass>,
    priority_classes: &'a ObjectStore<PriorityClass>,
    default_priority: i32,
}

/// A pod spec on its way in.
struct Request<'a> {
    spec: &'a mut PodSpec,
    namespace: &'a str,
    field: LazyPath<'static>,
    origin: &'a Origin,
    diagnostics: &'a mut Diagnostics,
}

impl<'a> Admission<'a> {
    pub fn new(
        limit_ranges: &'a ObjectStore<LimitRange>,
        runtime_classes: &'a ObjectStore<RuntimeClass>,
        priority_classes: &'a ObjectStore<PriorityClass>,
    ) -> Self {
        let defaults = priority_classes.iter().filter(|(c, _)| c.global_default == Some(true));
        let default_priority = defaults.map(|(class, _)| class.value).min().unwrap_or(0);
        Self { limit_ranges, runtime_classes, priority_classes, default_priority }
    }

    pub fn admit_pod(
        &self,
        packed: &mut PackedPod,
        origin: &Origin,
        diagnostics: &mut Diagnostics,
    ) {
        if !packed.is_admitted() {
            let mut pod = packed.unpack();
            self.admit_new_pod(&mut pod, SPEC, origin, diagnostics);
            *packed = PackedPod::pack(pod, &mut Shared::default());
        }
    }

    pub fn admit_replicas(&self, replicas: &mut Replicas, diagnostics: &mut Diagnostics) {
        self.admit_new_pod(&mut replicas.template, TEMPLATE_SPEC, &replicas.origin, diagnostics);
    }

    /// Admits the template, since the pods that it will make on new nodes are yet to be created.
    pub fn admit_daemon_set(
        &self,
        set: &mut DaemonSet,
        origin: &Origin,
        diagnostics: &mut Diagnostics,
    ) {
        let namespace = &namespace_of(&set.metadata).to_owned();
        if let Some(spec) = set.pod_spec() {
            self.admit(&mut Request { spec, namespace, field: TEMPLATE_SPEC, origin, diagnostics });
        }
    }

    fn admit_new_pod(
        &self,
        pod: &mut Pod,
        field: LazyPath<'static>,
        origin: &Origin,
        diagnostics: &mut Diagnostics,
    ) {
        if let Some(spec) = &mut pod.spec {
            let namespace = namespace_of(&pod.metadata);
            self.admit(&mut Request { spec, namespace, field, origin, diagnostics });
        }
    }

    fn admit(&self, request: &mut Request<'_>) {
        default_requests_to_limits(request.spec);
        self.apply_limit_ranges(request);
        self.apply_runtime_class(request);
        self.apply_priority_class(request);
    }

    fn apply_limit_ranges(&self, request: &mut Request<'_>) {
        let ranges = self.limit_ranges.starting_with(request.namespace, "");
        let items = ranges.flat_map(|range| &range.spec).flat_map(|spec| &spec.limits);
        for item in items.filter(|item| item.type_ == "Container") {
            for container in containers_mut(request.spec) {
                let resources = container.resources.get_or_insert_default();
                // A range's own defaults: the limit falls back on `max`, the request on the limit.
                fill(&mut resources.limits, [&item.default, &item.max]);
                let requests = [&item.default_request, &item.default, &item.max, &item.min];
                fill(&mut resources.requests, requests);
                if let Some(name) = out_of_range(resources, item) {
                    let problem = Problem::new(format!(
                        "the {name} of container {} breaks its namespace's LimitRange",
                        quoted(&container.name)
                    ));
                    let hint = "it is planned as written, but a cluster would refuse the pod";
                    request.diagnostics.warn(request.origin, problem.hint(hint));
                }
            }
        }
    }

    fn apply_runtime_class(&self, request: &mut Request<'_>) {
        let Some(name) = named(&request.spec.runtime_class_name) else { return };
        let Some(class) = self.runtime_classes.get("", &name) else {
            if request.spec.overhead.is_none() {
                request.lacks("runtimeClassName", "RuntimeClass", &name, "no overhead is counted");
            }
            return;
        };
        let spec = &mut *request.spec;
        if spec.overhead.is_none() {
            spec.overhead = class.overhead.as_ref().and_then(|overhead| overhead.pod_fixed.clone());
        }
        let Some(scheduling) = &class.scheduling else { return };
        for toleration in scheduling.tolerations.iter().flatten() {
            spec.tolerations.get_or_insert_default().push(toleration.clone());
        }
        for (key, value) in scheduling.node_selector.iter().flatten() {
            let own = spec.node_selector.get_or_insert_default().insert(key.clone(), value.clone());
            if own.is_some_and(|own| own != *value) {
                let problem = Problem::new(format!("RuntimeClass {name} needs {}", quoted(value)));
                let field = request.field.key("nodeSelector").key(key).path();
                request.diagnostics.error(request.origin, problem.in_field(field));
            }
        }
    }

    fn apply_priority_class(&self, request: &mut Request<'_>) {
        if request.spec.priority.is_some() {
            return;
        }
        let priority = named(&request.spec.priority_class_name).map(|name| {
            let system = SYSTEM_PRIORITIES.iter().find(|(system, _)| *system == name);
            let given = self.priority_classes.get("", &name).map(|class| class.value);
            given.or(system.map(|&(_, priority)| priority)).unwrap_or_else(|| {
                request.lacks("priorityClassName", "PriorityClass", &name, "the priority is 0");
                0
            })
        });
        request.spec.priority = Some(priority.unwrap_or(self.default_priority));
    }
}

impl Request<'_> {
    /// A class is usually installed apart from the workloads that name it, so it may be left out.
    fn lacks(&mut self, key: &str, kind: &str, name: &str, outcome: &str) {
        let problem =
            Problem::new(format!("{kind} {} is not in the input, so {outcome}", quoted(name)));
        let hint = format!("add the output of `kubectl get {} -o yaml`", kind.to_lowercase());
        let caveat = Caveat::assumed(&problem.message).with_hint(&hint);
        self.diagnostics.note_at(self.origin, caveat);
        self.diagnostics.warn(self.origin, problem.in_field(self.field.key(key).path()).hint(hint));
    }
}

/// This comes before any LimitRange, so a container's own limit beats the default request.
fn default_requests_to_limits(spec: &mut PodSpec) {
    for resources in containers_mut(spec).filter_map(|container| container.resources.as_mut()) {
        fill(&mut resources.requests, [&resources.limits]);
    }
}

/// Gives each missing amount the first default that there is.
fn fill<const N: usize>(amounts: &mut Amounts, defaults: [&Amounts; N]) {
    for (name, default) in defaults.into_iter().flatten().flatten() {
        amounts.get_or_insert_default().entry(name.clone()).or_insert_with(|| default.clone());
    }
}

/// A resource for which `min <= request <= limit <= max` does not hold.
fn out_of_range<'a>(resources: &'a ResourceRequirements, item: &LimitRangeItem) -> Option<&'a str> {
    let mut names = resources.requests.iter().flatten().map(|(name, _)| name.as_str());
    names.find(|name| {
        let chain = [&item.min, &resources.requests, &resources.limits, &item.max];
        !chain
            .into_iter()
            .flatten()
            .filter_map(|amounts| amounts.get(*name))
            .map(amount)
            .is_sorted()
    })
}

fn named(class: &Option<String>) -> Option<String> {
    class.clone().filter(|name| !name.is_empty())
}
