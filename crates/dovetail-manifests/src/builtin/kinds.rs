//! What differs between the kinds that the store keeps.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{
    LimitRange, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, PodSpec,
    PodTemplate, PodTemplateSpec, ReplicationController,
};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::{CSINode, StorageClass};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::{ClusterResourceScope, Metadata, NamespaceResourceScope, Resource};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::parse::{KnownFields, LazyPath, Object, schema_of};

pub const SPEC: LazyPath<'static> = LazyPath::Key(&LazyPath::Root, "spec");
pub const TEMPLATE_SPEC: LazyPath<'static> =
    LazyPath::Key(&LazyPath::Key(&SPEC, "template"), "spec");

/// How the API names a kind.
#[derive(Clone, Copy, Debug)]
pub struct KindName {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

impl KindName {
    pub const fn of<K: Resource>() -> Self {
        Self { api_version: K::API_VERSION, kind: K::KIND, plural: K::URL_PATH_SEGMENT }
    }

    pub fn is_of(&self, object: &Object<'_, '_>) -> bool {
        self.kind == object.kind && self.api_version == object.api_version
    }
}

pub trait Scope {
    const IS_NAMESPACED: bool;
}

impl Scope for NamespaceResourceScope {
    const IS_NAMESPACED: bool = true;
}

impl Scope for ClusterResourceScope {
    const IS_NAMESPACED: bool = false;
}

pub trait Kind:
    Metadata<Ty = ObjectMeta, Scope: Scope> + DeserializeOwned + JsonSchema + PartialEq
{
    /// Whether its only part in a plan is to describe pods that are to be made. Moves also read how
    /// Deployments and StatefulSets scale.
    const IS_TEMPLATE: bool = false;

    /// Where objects of this kind must describe a pod, if they do.
    const POD_SPEC_FIELD: Option<LazyPath<'static>> = None;

    /// Worked out on first use, which sound input never makes.
    fn known_fields() -> Arc<KnownFields> {
        static BY_KIND: Mutex<BTreeMap<&str, Arc<KnownFields>>> = Mutex::new(BTreeMap::new());
        let mut by_kind = BY_KIND.lock().unwrap_or_else(PoisonError::into_inner);
        let work_out = || Arc::new(KnownFields::new(&schema_of::<Self>()));
        by_kind.entry(Self::KIND).or_insert_with(work_out).clone()
    }

    fn pod_spec(&mut self) -> Option<&mut PodSpec> {
        None
    }

    /// The field of the spec that says how many pods run at once, and its value.
    fn count(&self) -> Option<(&'static str, i32)> {
        None
    }
}

impl Kind for Pod {
    const POD_SPEC_FIELD: Option<LazyPath<'static>> = Some(SPEC);

    fn pod_spec(&mut self) -> Option<&mut PodSpec> {
        self.spec.as_mut()
    }
}

impl Kind for DaemonSet {
    const POD_SPEC_FIELD: Option<LazyPath<'static>> = Some(TEMPLATE_SPEC);

    fn pod_spec(&mut self) -> Option<&mut PodSpec> {
        self.spec.as_mut()?.template.spec.as_mut()
    }
}

impl Kind for PodTemplate {
    const IS_TEMPLATE: bool = true;
    const POD_SPEC_FIELD: Option<LazyPath<'static>> =
        Some(LazyPath::Key(&LazyPath::Key(&LazyPath::Root, "template"), "spec"));

    fn pod_spec(&mut self) -> Option<&mut PodSpec> {
        self.template.as_mut()?.spec.as_mut()
    }
}

macro_rules! replicated {
    ($($kind:ident by $count:ident, $is_template:literal);*) => {$(
        impl Kind for $kind {
            const IS_TEMPLATE: bool = $is_template;
            const POD_SPEC_FIELD: Option<LazyPath<'static>> = Some(TEMPLATE_SPEC);

            fn pod_spec(&mut self) -> Option<&mut PodSpec> {
                self.spec.as_mut()?.template.optional()?.spec.as_mut()
            }

            fn count(&self) -> Option<(&'static str, i32)> {
                Some((stringify!($count), self.spec.as_ref()?.$count.unwrap_or(1)))
            }
        }
    )*};
}

replicated!(
    Deployment by replicas, false;
    StatefulSet by replicas, false;
    ReplicaSet by replicas, true;
    ReplicationController by replicas, true;
    Job by parallelism, true
);

/// The template is optional in some kinds and required in others.
trait Template {
    fn optional(&mut self) -> Option<&mut PodTemplateSpec>;
}

impl Template for PodTemplateSpec {
    fn optional(&mut self) -> Option<&mut PodTemplateSpec> {
        Some(self)
    }
}

impl Template for Option<PodTemplateSpec> {
    fn optional(&mut self) -> Option<&mut PodTemplateSpec> {
        self.as_mut()
    }
}

impl Kind for Node {}
impl Kind for Namespace {}
impl Kind for PersistentVolumeClaim {}
impl Kind for PersistentVolume {}
impl Kind for StorageClass {}
impl Kind for CSINode {}
impl Kind for PodDisruptionBudget {}
impl Kind for LimitRange {}
impl Kind for RuntimeClass {}
impl Kind for PriorityClass {}
