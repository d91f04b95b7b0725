//! Rewrites manifests of Karpenter's older API versions as v1.
//!
//! Where v1 can say what the old object meant, the result says it, even if that means writing out
//! an old default. Where it cannot, there is a warning, or an error if nothing usable results.

mod claim;
mod class;
mod fields;
mod kubelet;
mod pool;
mod selectors;

use dovetail_api::{FieldPath, NodeClaim, NodePool};
use dovetail_cloud::{Conversion, Converted, Remark};
use k8s_openapi::Resource;
use serde_json::{Map, Value, json};

use crate::Ec2NodeClass;
use fields::{Fields, Remarks};
use kubelet::PoolKubelet;

/// What one old object becomes.
#[derive(Default)]
struct Upgrade {
    objects: Vec<Value>,
    /// A pool's kubelet settings, which belong on its class now.
    kubelet: Option<(FieldPath, Value)>,
}

type Upgrader = fn(&mut Fields<'_>) -> Upgrade;

fn upgrader(api_version: &str, kind: &str) -> Option<Upgrader> {
    Some(match (api_version, kind) {
        ("karpenter.sh/v1alpha5", "Provisioner") => pool::from_provisioner,
        ("karpenter.sh/v1beta1", "NodePool") => pool::from_v1beta1,
        ("karpenter.sh/v1alpha5", "Machine") => claim::from_machine,
        ("karpenter.sh/v1beta1", "NodeClaim") => claim::from_v1beta1,
        ("karpenter.k8s.aws/v1alpha1", "AWSNodeTemplate") => class::from_node_template,
        ("karpenter.k8s.aws/v1beta1", "EC2NodeClass") => class::from_v1beta1,
        _ => return None,
    })
}

/// Whether [`convert`] rewrites objects of this type.
pub fn is_legacy(api_version: &str, kind: &str) -> bool {
    upgrader(api_version, kind).is_some()
}

/// Converts the old objects, and passes all others through.
///
/// Give pools and classes together: kubelet settings move from one to the other, and a class is
/// copied when its pools disagree about them. The results are not validated.
pub fn convert(objects: &[Value]) -> Conversion {
    let mut conversion = Conversion::default();
    let mut kubelets = Vec::new();
    for (source, object) in objects.iter().enumerate() {
        let text = |field: &str| object[field].as_str().unwrap_or_default();
        let remarks = Remarks::default();
        let upgrade = match upgrader(text("apiVersion"), text("kind")) {
            Some(upgrader) => upgrader(&mut Fields::root(object, &remarks)),
            None => {
                kubelet::warn_of_parked_settings(object, &remarks);
                Upgrade { objects: vec![object.clone()], kubelet: None }
            }
        };
        let (warnings, errors) = remarks.into_parts();
        let remark = |fault| Remark { source, fault };
        if !errors.is_empty() {
            conversion.errors.extend(errors.into_iter().map(remark));
            continue;
        }
        let pool = conversion.objects.len();
        kubelets.extend(upgrade.kubelet.map(|(path, settings)| PoolKubelet {
            pool,
            path,
            settings,
        }));
        conversion.warnings.extend(warnings.into_iter().map(remark));
        conversion
            .objects
            .extend(upgrade.objects.into_iter().map(|object| Converted { source, object }));
    }
    kubelet::move_to_classes(&kubelets, &mut conversion);
    conversion.objects.sort_by_key(|converted| converted.source);
    conversion
}

fn v1_object<K: Resource>(metadata: Map<String, Value>, spec: Map<String, Value>) -> Value {
    json!({ "apiVersion": K::API_VERSION, "kind": K::KIND, "metadata": metadata, "spec": spec })
}

fn is_kind<K: Resource>(object: &Value) -> bool {
    object["apiVersion"] == K::API_VERSION && object["kind"] == K::KIND
}

fn v1_pool(root: &mut Fields<'_>, spec: Map<String, Value>) -> Value {
    v1_object::<NodePool>(written_metadata(root), spec)
}

fn v1_claim(metadata: Map<String, Value>, spec: Map<String, Value>) -> Value {
    v1_object::<NodeClaim>(metadata, spec)
}

fn v1_class(root: &mut Fields<'_>, spec: Map<String, Value>) -> Value {
    v1_object::<Ec2NodeClass>(written_metadata(root), spec)
}

/// The metadata that a person wrote, without what the API server and the old controller added.
fn written_metadata(root: &mut Fields<'_>) -> Map<String, Value> {
    let mut metadata = root.peek("metadata").as_object().cloned().unwrap_or_default();
    metadata
        .retain(|field, _| ["name", "generateName", "labels", "annotations"].contains(&&**field));
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.retain(|key, _| {
            let is_hash = key.ends_with("-hash") || key.ends_with("-hash-version");
            let is_stale_hash = key.starts_with("karpenter.") && is_hash;
            !is_stale_hash && key != "kubectl.kubernetes.io/last-applied-configuration"
        });
        if annotations.is_empty() {
            metadata.remove("annotations");
        }
    }
    metadata
}
