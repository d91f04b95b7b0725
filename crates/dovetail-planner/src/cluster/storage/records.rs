//! What is kept of a pod's volumes, and of claims, volumes and storage classes.

use dovetail_api::labels::{REGION, ZONE};
use dovetail_requirements::canonical_key;
use dovetail_solver::{Requirement, Requirements};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, PodSpec, Volume};
use k8s_openapi::api::storage::v1::StorageClass;
use serde::Serialize;

use crate::annotations::annotation;
use crate::cluster::selectors::node_terms;

/// The driver that also serves the in-tree `awsElasticBlockStore` volumes.
pub(super) const EBS_DRIVER: &str = "ebs.csi.aws.com";

/// A volume of a pod that bears on scheduling.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum VolumeSource {
    Claim(String),
    /// A generic ephemeral volume, whose claim is named after the pod and the volume.
    Ephemeral {
        volume: String,
        class: Option<String>,
    },
    /// An in-tree EBS volume, by its id.
    Disk(String),
}

impl VolumeSource {
    pub(crate) fn all(spec: &PodSpec) -> Vec<Self> {
        let mut sources = Vec::new();
        for source in spec.volumes.iter().flatten().filter_map(Self::of) {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        sources
    }

    fn of(volume: &Volume) -> Option<Self> {
        if let Some(claim) = &volume.persistent_volume_claim {
            Some(Self::Claim(claim.claim_name.clone()))
        } else if let Some(ephemeral) = &volume.ephemeral {
            let template = ephemeral.volume_claim_template.as_ref();
            let class = template.and_then(|template| template.spec.storage_class_name.clone());
            Some(Self::Ephemeral { volume: volume.name.clone(), class })
        } else {
            volume.aws_elastic_block_store.as_ref().map(|disk| Self::Disk(disk.volume_id.clone()))
        }
    }

    pub(crate) fn is_ephemeral(&self) -> bool {
        matches!(self, Self::Ephemeral { .. })
    }

    pub(crate) fn named_claim(&self) -> Option<&str> {
        match self {
            Self::Claim(name) => Some(name),
            _ => None,
        }
    }
}

/// Who may use a claim at the same time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Access {
    OnePod,
    #[default]
    OneNode,
    ManyNodes,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PvcRecord {
    /// `None` asks for the default class, and the empty name for none.
    pub(super) class: Option<String>,
    pub(super) volume: Option<String>,
    pub(super) bind_completed: bool,
    /// The node that the volume is being provisioned for.
    pub(super) selected_node: Option<String>,
    pub(super) access: Access,
    pub(super) deleting: bool,
    pub(super) lost: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct VolumeRecord {
    pub(super) driver: Option<String>,
    /// Lists of alternatives, each of which the node must meet.
    pub(super) reach: Result<Vec<Vec<Requirements>>, String>,
    pub(super) deleting: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct ClassRecord {
    pub(super) driver: String,
    pub(super) waits_for_pod: bool,
    /// The alternatives that the node must meet one of, if there are any.
    pub(super) reach: Vec<Requirements>,
    pub(super) is_default: bool,
    pub(super) created: Option<Timestamp>,
}

impl From<&PersistentVolumeClaim> for PvcRecord {
    fn from(claim: &PersistentVolumeClaim) -> Self {
        let (metadata, spec) = (&claim.metadata, claim.spec.as_ref());
        let modes = spec.and_then(|spec| spec.access_modes.as_deref()).unwrap_or_default();
        let access = if modes.iter().any(|mode| mode == "ReadWriteOncePod") {
            Access::OnePod
        } else if modes.iter().any(|mode| mode.ends_with("Many")) {
            Access::ManyNodes
        } else {
            Access::OneNode
        };
        let class = annotation(metadata, "volume.beta.kubernetes.io/storage-class")
            .or_else(|| spec?.storage_class_name.as_deref());
        Self {
            class: class.map(str::to_owned),
            volume: spec.and_then(|spec| spec.volume_name.clone()).filter(|name| !name.is_empty()),
            bind_completed: annotation(metadata, "pv.kubernetes.io/bind-completed").is_some(),
            selected_node: annotation(metadata, "volume.kubernetes.io/selected-node")
                .map(str::to_owned),
            access,
            deleting: metadata.deletion_timestamp.is_some(),
            lost: claim
                .status
                .as_ref()
                .is_some_and(|status| status.phase.as_deref() == Some("Lost")),
        }
    }
}

impl From<&PersistentVolume> for VolumeRecord {
    fn from(volume: &PersistentVolume) -> Self {
        let spec = volume.spec.as_ref();
        let in_tree = spec.and_then(|spec| spec.aws_elastic_block_store.as_ref());
        let driver = spec.and_then(|spec| spec.csi.as_ref()).map(|csi| csi.driver.as_str());
        let affinity = spec.and_then(|spec| spec.node_affinity.as_ref()?.required.as_ref());
        // Older volumes state their zones in a label, joined by two underscores.
        let labelled: Requirements = (volume.metadata.labels.iter().flatten())
            .filter(|(key, _)| [ZONE, REGION].contains(&canonical_key(key)))
            .map(|(key, values)| Requirement::one_of(canonical_key(key), values.split("__")))
            .collect();
        let labelled = (!labelled.is_empty()).then(|| Ok(vec![labelled]));
        Self {
            driver: driver.or(in_tree.map(|_| EBS_DRIVER)).map(str::to_owned),
            reach: affinity.map(node_terms).into_iter().chain(labelled).collect(),
            deleting: volume.metadata.deletion_timestamp.is_some(),
        }
    }
}

impl From<&StorageClass> for ClassRecord {
    fn from(class: &StorageClass) -> Self {
        let reach = class.allowed_topologies.iter().flatten().map(|term| {
            let expressions = term.match_label_expressions.iter().flatten();
            expressions.map(|e| Requirement::one_of(canonical_key(&e.key), &e.values)).collect()
        });
        let is_default = ["storageclass.kubernetes.io", "storageclass.beta.kubernetes.io"]
            .map(|domain| annotation(&class.metadata, &format!("{domain}/is-default-class")))
            .contains(&Some("true"));
        Self {
            driver: match class.provisioner.as_str() {
                "kubernetes.io/aws-ebs" => EBS_DRIVER.to_owned(),
                driver => driver.to_owned(),
            },
            waits_for_pod: class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"),
            reach: reach.filter(|term: &Requirements| !term.is_empty()).collect(),
            is_default,
            created: class.metadata.creation_timestamp.as_ref().map(|time| time.0),
        }
    }
}
