//! What a cluster does with claims as soon as they are created, before any pod has a node.
//!
//! A claim that a cluster has seen already is left as it is.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use dovetail_resources::Quantity;
use k8s_openapi::api::core::v1::{ObjectReference, PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};

use super::pod_validation::amount;
use super::{Admitted, is_admitted, name_of, namespace_of};
use crate::{Caveat, Diagnostics};

const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
const IS_DEFAULT: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];
const WAITS_FOR_POD: &str = "WaitForFirstConsumer";
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";
/// No real class can have this name.
const UNNAMED_DEFAULT: &str = "(default)";

/// Binds new claims to the volumes of the input, and lets the rest be provisioned. `driver` serves
/// the classes that the input lacks.
pub fn bind(objects: &mut Admitted, driver: &str, diagnostics: &mut Diagnostics) {
    let is_default = |class: &&StorageClass| {
        IS_DEFAULT.iter().any(|key| class.annotations().get(*key).is_some_and(|it| it == "true"))
    };
    let defaults = objects.storage_classes.iter().rev().filter(is_default);
    let default = defaults.max_by_key(|it| it.creation_timestamp()).map(ResourceExt::name_any);
    bind_to_volumes(objects, default.as_deref());

    let name = |class: Option<&str>| class.or(default.as_deref()).unwrap_or(UNNAMED_DEFAULT).into();
    let unbound = objects.claims.iter().filter(|claim| volume_of(claim).is_none());
    let (new, seen): (Vec<_>, Vec<_>) = unbound.partition(|claim| is_new(claim));
    let stuck: HashSet<String> = seen.into_iter().map(|claim| name(class_of(claim))).collect();
    let mut needed: BTreeSet<String> = new.into_iter().map(|claim| name(class_of(claim))).collect();
    needed.extend(ephemeral_classes(objects).map(|class| name(class.as_deref())));
    // A claim that a cluster has left unbound shows that its class provisions nothing by itself.
    for name in needed.into_iter().filter(|name| !name.is_empty() && !stuck.contains(name)) {
        if let Some(caveat) = provide(&mut objects.storage_classes, &name, driver) {
            diagnostics.note(caveat.about([format!("StorageClass {name}")]));
        }
    }
}

fn bind_to_volumes(objects: &mut Admitted, default_class: Option<&str>) {
    let Admitted { claims, volumes, storage_classes, nodes, .. } = objects;
    // The scheduler picks among such a class's volumes, by the nodes that there are.
    let is_left_to_scheduler = |class: &str| {
        !nodes.is_empty() && storage_classes.iter().any(|it| it.name_any() == class && waits(it))
    };
    let named: HashSet<_> = claims.iter().filter_map(volume_of).map(str::to_owned).collect();
    let (mut by_name, mut reserved) = (HashMap::new(), HashMap::new());
    let mut free = BTreeMap::<_, BTreeSet<_>>::new();
    for (index, volume) in volumes.iter().enumerate().filter(|(_, it)| is_available(it)) {
        by_name.insert(volume.name_any(), index);
        if let Some(claim) = reservation(volume) {
            reserved.insert(claim, index);
        } else if !named.contains(name_of(&volume.metadata)) {
            let class = class_of_volume(volume).to_owned();
            free.entry(class).or_default().insert((capacity(volume), index));
        }
    }

    for claim in claims.iter_mut().filter(|claim| is_new(claim)) {
        let key = (namespace_of(&claim.metadata).to_owned(), claim.name_any());
        let class = class_of(claim).or(default_class).unwrap_or_default();
        let found = match (volume_of(claim), reserved.get(&key)) {
            (Some(name), _) => by_name.get(name).copied().filter(|&index| {
                let volume = &volumes[index];
                reservation(volume).map_or_else(|| suits(volume, claim), |holder| holder == key)
            }),
            (None, Some(&index)) => Some(index),
            (None, None) if is_left_to_scheduler(class) => None,
            (None, None) => free.get_mut(class).and_then(|free| {
                let fits = |&(_, index): &(_, usize)| {
                    suits(&volumes[index], claim) && is_selected(&volumes[index], claim)
                };
                let smallest = free.iter().copied().find(fits)?;
                free.take(&smallest).map(|(_, index)| index)
            }),
        };
        let Some(volume) = found.map(|index| &mut volumes[index]) else { continue };
        claim.spec.get_or_insert_default().volume_name = Some(volume.name_any());
        claim.annotations_mut().insert(BIND_COMPLETED.to_owned(), "yes".to_owned());
        let (namespace, name) = (Some(key.0), Some(key.1));
        let holder = ObjectReference { namespace, name, ..ObjectReference::default() };
        volume.spec.get_or_insert_default().claim_ref = Some(holder);
    }
}

/// Makes sure that a class gives its claims volumes wherever their pods go, and says what it took.
fn provide(classes: &mut Vec<StorageClass>, name: &str, driver: &str) -> Option<Caveat> {
    if let Some(class) = classes.iter_mut().find(|class| name_of(&class.metadata) == name) {
        if waits(class) || class.provisioner == NO_PROVISIONER {
            return None;
        }
        class.volume_binding_mode = Some(WAITS_FOR_POD.to_owned());
        let message =
            "a class that binds at once makes each volume in the zone planned for its pod";
        let hint = format!("set `volumeBindingMode: {WAITS_FOR_POD}` to make it so");
        return Some(Caveat::assumed(message).with_hint(hint));
    }
    let is_default =
        (name == UNNAMED_DEFAULT).then(|| [(IS_DEFAULT[0].into(), "true".into())].into());
    classes.push(StorageClass {
        metadata: ObjectMeta { name: Some(name.into()), annotations: is_default, ..<_>::default() },
        provisioner: driver.to_owned(),
        volume_binding_mode: Some(WAITS_FOR_POD.to_owned()),
        ..StorageClass::default()
    });
    let caveat =
        Caveat::assumed("a StorageClass that is not in the input makes volumes in any zone");
    Some(caveat.with_hint("add the output of `kubectl get storageclass -o yaml`"))
}

/// The classes that the pods which are yet to be created ask for in their ephemeral volumes.
fn ephemeral_classes(objects: &Admitted) -> impl Iterator<Item = Option<String>> {
    let pods = objects.pods.iter();
    let pods = pods.filter(|pod| pod.outline.has_ephemeral_volume && !pod.is_admitted());
    let listed = pods.filter_map(|pod| pod.unpack().spec?.volumes);
    let made = objects.replicas.iter().filter_map(|it| it.template.spec.as_ref()?.volumes.clone());
    let claims = listed.chain(made).flatten().filter_map(|it| it.ephemeral?.volume_claim_template);
    claims.map(|claim| claim.spec.storage_class_name)
}

fn is_new(claim: &PersistentVolumeClaim) -> bool {
    !is_admitted(&claim.metadata)
        && claim.status.as_ref().is_none_or(|status| status.phase.is_none())
        && !claim.annotations().contains_key(BIND_COMPLETED)
}

fn is_available(volume: &PersistentVolume) -> bool {
    let phase = volume.status.as_ref().and_then(|status| status.phase.as_deref());
    volume.metadata.deletion_timestamp.is_none() && !matches!(phase, Some("Released" | "Failed"))
}

fn waits(class: &StorageClass) -> bool {
    class.volume_binding_mode.as_deref() == Some(WAITS_FOR_POD)
}

/// The namespace and name of the claim that a volume is kept for.
fn reservation(volume: &PersistentVolume) -> Option<(String, String)> {
    let claim = volume.spec.as_ref()?.claim_ref.as_ref()?;
    Some((claim.namespace.clone().unwrap_or_else(|| "default".to_owned()), claim.name.clone()?))
}

pub fn volume_of(claim: &PersistentVolumeClaim) -> Option<&str> {
    claim.spec.as_ref()?.volume_name.as_deref().filter(|name| !name.is_empty())
}

/// `None` asks for the default class, and the empty name for none.
fn class_of(claim: &PersistentVolumeClaim) -> Option<&str> {
    let named = || claim.spec.as_ref()?.storage_class_name.as_ref();
    claim.annotations().get(BETA_CLASS).or_else(named).map(String::as_str)
}

fn class_of_volume(volume: &PersistentVolume) -> &str {
    let named = || volume.spec.as_ref()?.storage_class_name.as_ref();
    volume.annotations().get(BETA_CLASS).or_else(named).map_or("", String::as_str)
}

fn capacity(volume: &PersistentVolume) -> Option<Quantity> {
    volume.spec.as_ref()?.capacity.as_ref()?.get("storage").map(amount)
}

fn suits(volume: &PersistentVolume, claim: &PersistentVolumeClaim) -> bool {
    let (Some(offered), Some(asked)) = (&volume.spec, &claim.spec) else { return false };
    let requests = asked.resources.as_ref().and_then(|resources| resources.requests.as_ref());
    let size = requests.and_then(|requests| requests.get("storage")).map(amount);
    let is_block = |mode: &Option<String>| mode.as_deref() == Some("Block");
    let has_mode = |mode| offered.access_modes.as_ref().is_none_or(|modes| modes.contains(mode));
    capacity(volume).is_none_or(|capacity| size <= Some(capacity))
        && class_of(claim).is_none_or(|class| class == class_of_volume(volume))
        && is_block(&offered.volume_mode) == is_block(&asked.volume_mode)
        && asked.access_modes.iter().flatten().all(has_mode)
}

fn is_selected(volume: &PersistentVolume, claim: &PersistentVolumeClaim) -> bool {
    let selector = claim.spec.as_ref().and_then(|spec| spec.selector.clone());
    selector.is_none_or(|it| Selector::try_from(it).is_ok_and(|it| it.matches(volume.labels())))
}
