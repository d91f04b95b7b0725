//! The objects of one kind, by namespace and name.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::mem;

use dovetail_api::FieldPath;
use k8s_openapi::api::core::v1::{Container, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::kinds::{Kind, KindName, Scope};
use super::{name_of, namespace_of, pod_validation, unknown_fields};
use crate::diagnostic::{Diagnostics, Origin, Problem};
use crate::limits;
use crate::parse::{Bulk, Node, Object, decode};

/// Kept in order of name, so that the order of the input cannot change a plan. Each is
/// kept as an `S`.
pub struct ObjectStore<K, S: Pack<K> = K> {
    /// By namespace, and then by name.
    objects: BTreeMap<String, BTreeMap<String, (Box<S>, Origin)>>,
    len: usize,
    shared: S::Shared,
    unknown_fields: unknown_fields::Classifier,
}

impl<K, S: Pack<K>> Default for ObjectStore<K, S> {
    fn default() -> Self {
        Self {
            objects: BTreeMap::new(),
            len: 0,
            shared: S::Shared::default(),
            unknown_fields: unknown_fields::Classifier::default(),
        }
    }
}

/// A namespace and a name.
pub type Key = (String, String);

/// A form in which a `K` can be kept.
pub trait Pack<K>: Sized {
    /// What the objects of one store have in common.
    type Shared: Default;

    fn pack(object: K, shared: &mut Self::Shared) -> Self;

    /// Spares an object most of its decoding and checks, if it is like the latest that
    /// [passed](Self::note_passed) them and has a name and a namespace.
    fn recognize(_: &Node<'_>, _: &mut Self::Shared) -> Option<(Key, Self)> {
        None
    }

    /// Says that the object which was last not recognized has been packed, with nothing to report.
    fn note_passed(_: &mut Self::Shared) {}
}

impl<K> Pack<K> for K {
    type Shared = ();

    fn pack(object: K, (): &mut ()) -> Self {
        object
    }
}

pub trait AnyStore {
    fn kind(&self) -> KindName;
    fn is_template(&self) -> bool;
    fn len(&self) -> usize;
    fn add(&mut self, object: Object<'_, '_>, diagnostics: &mut Diagnostics);
}

impl<K: Kind, S: Pack<K> + PartialEq> AnyStore for ObjectStore<K, S> {
    fn kind(&self) -> KindName {
        KindName::of::<K>()
    }

    fn is_template(&self) -> bool {
        K::IS_TEMPLATE
    }

    fn len(&self) -> usize {
        self.len
    }

    fn add(&mut self, object: Object<'_, '_>, diagnostics: &mut Diagnostics) {
        let origin = object.origin();
        if let Err(problem) = object.check_size() {
            return diagnostics.error(&origin, problem);
        }
        if let Some((key, replica)) = S::recognize(object.node, &mut self.shared) {
            let report = |problem| diagnostics.error(&object.origin(), object.node.locate(problem));
            return self.insert_packed(key, replica, origin).unwrap_or_else(report);
        }
        let reported = diagnostics.total();
        self.decode(object, origin, diagnostics);
        if diagnostics.total() == reported {
            S::note_passed(&mut self.shared);
        }
    }
}

impl<K: Kind, S: Pack<K> + PartialEq> ObjectStore<K, S> {
    fn decode(&mut self, object: Object<'_, '_>, origin: Origin, diagnostics: &mut Diagnostics) {
        let bulk = Bulk::of(object.api_version, object.kind, object.node.get("metadata"));
        let (mut value, unknown) = match decode::<K>(object.node, bulk) {
            Ok(decoded) => decoded,
            Err(problem) => return diagnostics.error(&origin, problem),
        };
        let errors_before = diagnostics.errors();
        for field in unknown {
            if let Some((severity, problem)) =
                self.unknown_fields.classify(field, &K::known_fields())
            {
                diagnostics.add(severity, &origin, object.node.locate(problem));
            }
        }
        // Whatever else is wrong is likely to follow from a misplaced field.
        if diagnostics.errors() > errors_before {
            return;
        }
        for (severity, problem) in
            pod_validation::check(value.pod_spec().as_deref(), K::POD_SPEC_FIELD)
        {
            diagnostics.add(severity, &origin, object.node.locate(problem));
        }
        value.pod_spec().into_iter().for_each(strip_containers);
        let stored = check_count(&value)
            .and_then(|()| self.name(&mut value))
            .and_then(|()| self.insert(value, origin.clone()));
        if let Err(problem) = stored {
            diagnostics.error(&origin, object.node.locate(problem));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.objects.keys().map(String::as_str)
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&S> {
        self.objects.get(namespace)?.get(name).map(|(object, _)| &**object)
    }

    /// The objects of a namespace whose names start with `prefix`.
    pub fn starting_with<'a>(
        &'a self,
        namespace: &str,
        prefix: &str,
    ) -> impl Iterator<Item = &'a S> + use<'a, K, S> {
        let prefix = prefix.to_owned();
        let later = self.objects.get(namespace).map(|named| named.range(prefix.clone()..));
        (later.into_iter().flatten())
            .take_while(move |(name, _)| name.starts_with(&prefix))
            .map(|(_, (object, _))| &**object)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&S, &Origin)> {
        self.objects.values().flatten().map(|(_, (object, origin))| (&**object, origin))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&mut S, &Origin)> {
        self.objects.values_mut().flatten().map(|(_, (object, origin))| (&mut **object, &*origin))
    }

    pub fn take(&mut self) -> Vec<S> {
        let mut all = Vec::with_capacity(self.len);
        all.extend(self.take_boxed().map(|object| *object));
        all
    }

    /// The same without moving them, for when there are very many.
    pub fn take_boxed(&mut self) -> impl Iterator<Item = Box<S>> + use<K, S> {
        self.len = 0;
        mem::take(&mut self.objects).into_values().flatten().map(|(_, (object, _))| object)
    }

    /// The same object may come twice, as when two files overlap. Two versions of it may not.
    pub fn insert(&mut self, object: K, origin: Origin) -> Result<(), Problem> {
        let key = (namespace_of(object.metadata()).into(), name_of(object.metadata()).into());
        let packed = S::pack(object, &mut self.shared);
        self.insert_packed(key, packed, origin)
    }

    fn insert_packed(&mut self, key: Key, object: S, origin: Origin) -> Result<(), Problem> {
        if self.len >= limits::PODS {
            return Err(Problem::new(format!("is over the limit of {} of a kind", limits::PODS)));
        }
        let (namespace, name) = key;
        match self.objects.entry(namespace).or_default().entry(name) {
            Entry::Vacant(place) => {
                place.insert((Box::new(object), origin));
                self.len += 1;
            }
            Entry::Occupied(first) if *first.get().0 == object => {}
            Entry::Occupied(first) => return Err(super::defined_twice(&first.get().1)),
        }
        Ok(())
    }

    /// Fills in the namespace and a generated name.
    fn name(&self, object: &mut K) -> Result<(), Problem> {
        let metadata = object.metadata_mut();
        let namespace = metadata.namespace.take().filter(|namespace| !namespace.is_empty());
        metadata.namespace =
            K::Scope::IS_NAMESPACED.then(|| namespace.unwrap_or_else(|| "default".to_owned()));
        if name_of(metadata).is_empty() {
            let Some(prefix) = &metadata.generate_name else {
                return Err(
                    Problem::new("is required").in_field(FieldPath::of(&["metadata", "name"]))
                );
            };
            let mut names = (self.len..).map(|number| format!("{prefix}{number}"));
            metadata.name = names.find(|name| self.get(namespace_of(metadata), name).is_none());
        }
        Ok(())
    }
}

impl<K: Kind> ObjectStore<K> {
    pub fn metadata(&self) -> impl Iterator<Item = &ObjectMeta> {
        self.iter().map(|(object, _)| object.metadata())
    }
}

fn check_count(object: &impl Kind) -> Result<(), Problem> {
    let Some((field, count)) = object.count() else { return Ok(()) };
    let message = match usize::try_from(count) {
        Ok(..=limits::PODS) => return Ok(()),
        Ok(_) => format!("is over the limit of {} pods", limits::PODS),
        Err(_) => "must not be negative".to_owned(),
    };
    Err(Problem::new(message).in_field(FieldPath::of(&["spec", field])))
}

/// Drops the bulk of each container, which would take most of a large dump's memory.
fn strip_containers(spec: &mut PodSpec) {
    for container in super::containers_mut(spec) {
        *container = Container {
            name: mem::take(&mut container.name),
            ports: container.ports.take(),
            resources: container.resources.take(),
            restart_policy: container.restart_policy.take(),
            ..Container::default()
        };
    }
}
