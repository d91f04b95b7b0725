//! What can be known of a cloud with no account and no network.

use std::collections::BTreeSet;

use dovetail_api::{Fault, LabelRules, NodePool, Validator};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::{Metadata, Resource};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Catalog, ClassKind, Conversion, Converted, Extras, RepairPolicy};

/// The half of a provider that validates manifests and plans from them.
///
/// Its answers should be those of the cloud's [`Provider`](crate::Provider), prices apart.
pub trait OfflineProvider: Send {
    /// The node class. Its default stands in for a class that the input lacks.
    type Class: Metadata<Ty = ObjectMeta> + DeserializeOwned + Default;

    /// How messages name that default.
    const DEFAULT_CLASS: &'static str = "a default class";

    /// The group and kind of [`Class`](Self::Class).
    fn class_kind(&self) -> ClassKind {
        ClassKind::new(Self::Class::GROUP, Self::Class::KIND)
    }

    /// The labels that this cloud's nodes carry, and those that pools may not set.
    fn label_rules(&self) -> LabelRules {
        LabelRules::default()
    }

    /// The provider-neutral CRDs, and that of the class.
    fn crds(&self) -> Vec<CustomResourceDefinition>;

    /// Validates objects of those kinds.
    fn validator(&self) -> Validator;

    /// The built-in types and prices, sized for `class`.
    ///
    /// `zones` are for a class that names none; if empty, the provider picks some. `pools` are all
    /// the cluster's, since some offerings are listed only when a pool asks for them.
    fn catalog(
        &self,
        class: &Self::Class,
        zones: &BTreeSet<&str>,
        pools: &[NodePool],
    ) -> Result<Catalog, Fault>;

    /// What each node of `class` costs beyond its instance, at the rates of a catalog from a file.
    fn extras(&self, _class: &Self::Class, _catalog: &Catalog) -> Extras {
        Extras::default()
    }

    /// The built-in types and prices for the default class.
    fn default_catalog(&self) -> Result<Catalog, Fault> {
        self.catalog(&Self::Class::default(), &BTreeSet::new(), &[])
    }

    /// The node conditions that call for a new machine.
    fn repair_policies(&self) -> Vec<RepairPolicy> {
        RepairPolicy::KUBELET.into()
    }

    /// Whether [`convert`](Self::convert) rewrites objects of this API version and kind.
    fn is_legacy(&self, _api_version: &str, _kind: &str) -> bool {
        false
    }

    /// Rewrites objects of older API versions as v1, and passes all others through.
    ///
    /// Objects are converted together, since a setting may move from one kind to another. The
    /// results are not validated.
    fn convert(&self, objects: &[Value]) -> Conversion {
        let unchanged = objects.iter().cloned().enumerate();
        let objects = unchanged.map(|(source, object)| Converted { source, object }).collect();
        Conversion { objects, ..Conversion::default() }
    }
}
