//! Pods that add less to a plan than they would to a bill.

use rustc_hash::FxHashSet;

use super::{BuiltinObjects, Outline, Replicas, name_of, namespace_of};
use crate::{Caveat, Diagnostics};

/// Names the pods that request nothing or are on an unknown node, by their owners.
pub fn note_odd_pods(
    objects: &BuiltinObjects,
    replicas: &[Replicas],
    diagnostics: &mut Diagnostics,
) {
    let made = replicas.iter().filter_map(|replicas| {
        Some((Outline::of(replicas.template.spec.as_ref()?), replicas.origin.object.as_ref()?))
    });
    let made: Vec<_> = made.collect();
    let mut note = |caveat: Caveat, applies: &dyn Fn(&Outline) -> bool| {
        let listed =
            objects.pods.iter().filter(|(pod, _)| pod.is_active() && applies(&pod.outline));
        let listed = listed.filter_map(|(pod, origin)| {
            match pod.metadata.owner_references.iter().flatten().next() {
                Some(it) => {
                    Some(format!("{} {}/{}", it.kind, namespace_of(&pod.metadata), it.name))
                }
                None => origin.object.clone(),
            }
        });
        let made = made.iter().filter(|(pod, _)| applies(pod)).map(|(_, owner)| (*owner).clone());
        let caveat = caveat.about(listed.chain(made));
        if !caveat.objects.is_empty() {
            diagnostics.note(caveat);
        }
    };
    let caveat = Caveat::assumed("pods that request no CPU and no memory use none");
    note(caveat.with_hint("give them requests, or their namespace a LimitRange"), &|pod| {
        pod.requests_nothing
    });
    let nodes: FxHashSet<_> = objects.nodes.metadata().map(name_of).collect();
    let caveat = Caveat::not_counted("these pods are bound to nodes that are not in the input");
    note(caveat.with_hint("add the nodes, or remove `nodeName`"), &|pod| {
        pod.node.as_deref().is_some_and(|name| !nodes.contains(name))
    });
}
