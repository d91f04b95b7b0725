//! The objects of one kind, by namespace and name.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::marker::PhantomData;
use std::sync::Arc;

use dovetail_api::FieldPath;
use k8s_openapi::api::core::v1::{Container, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use rustc_hash::FxHashSet;

use super::kinds::{Kind, KindName, Scope};
use super::{name_of, namespace_of, pod_validation, unknown_fields};
use crate::diagnostic::{Diagnostics, Origin, Problem};
use crate::limits;
use crate::parse::{Object, decode};

/// Kept in order of name, so that the order of the input cannot change a plan. Each is
/// kept as an `S`.
pub struct ObjectStore<K, S = K> {
    objects: BTreeMap<(String, String), (Box<S>, Origin)>,
    texts: SharedTexts,
    kind: PhantomData<K>,
    unknown_fields: unknown_fields::Classifier,
}

impl<K, S> Default for ObjectStore<K, S> {
    fn default() -> Self {
        Self {
            objects: BTreeMap::new(),
            texts: SharedTexts::default(),
            kind: PhantomData,
            unknown_fields: unknown_fields::Classifier::default(),
        }
    }
}

/// A form in which a `K` can be kept.
pub trait Pack<K> {
    fn pack(object: K, texts: &mut SharedTexts) -> Self;
}

impl<K> Pack<K> for K {
    fn pack(object: K, _: &mut SharedTexts) -> Self {
        object
    }
}

/// One copy of each text that packed objects have.
#[derive(Default)]
pub struct SharedTexts(FxHashSet<Arc<str>>);

impl SharedTexts {
    pub fn share(&mut self, text: &str) -> Arc<str> {
        self.0.get(text).cloned().unwrap_or_else(|| {
            let text = Arc::from(text);
            self.0.insert(Arc::clone(&text));
            text
        })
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
        self.objects.len()
    }

    fn add(&mut self, object: Object<'_, '_>, diagnostics: &mut Diagnostics) {
        let origin = object.origin();
        let (mut value, unknown) = match object.check_size().and_then(|()| decode::<K>(object.node))
        {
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
}

impl<K: Kind> ObjectStore<K> {
    pub fn metadata(&self) -> impl Iterator<Item = &ObjectMeta> {
        self.iter().map(|(object, _)| object.metadata())
    }
}

impl<K: Kind, S: Pack<K> + PartialEq> ObjectStore<K, S> {
    pub fn get(&self, namespace: &str, name: &str) -> Option<&S> {
        self.objects.get(&(namespace.to_owned(), name.to_owned())).map(|(object, _)| &**object)
    }

    /// The objects of a namespace whose names start with `prefix`.
    pub fn starting_with<'a>(
        &'a self,
        namespace: &'a str,
        prefix: &str,
    ) -> impl Iterator<Item = &'a S> + use<'a, K, S> {
        let prefix = prefix.to_owned();
        self.objects
            .range((namespace.to_owned(), prefix.clone())..)
            .take_while(move |((space, name), _)| space == namespace && name.starts_with(&prefix))
            .map(|(_, (object, _))| &**object)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&S, &Origin)> {
        self.objects.values().map(|(object, origin)| (&**object, origin))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&mut S, &Origin)> {
        self.objects.values_mut().map(|(object, origin)| (&mut **object, &*origin))
    }

    pub fn take(&mut self) -> Vec<S> {
        std::mem::take(&mut self.objects).into_values().map(|(object, _)| *object).collect()
    }

    /// The same object may come twice, as when two files overlap. Two versions of it may not.
    pub fn insert(&mut self, object: K, origin: Origin) -> Result<(), Problem> {
        if self.objects.len() >= limits::PODS {
            return Err(Problem::new(format!("is over the limit of {} of a kind", limits::PODS)));
        }
        let metadata = object.metadata();
        let key = (namespace_of(metadata).into(), name_of(metadata).into());
        let object = S::pack(object, &mut self.texts);
        match self.objects.entry(key) {
            Entry::Vacant(place) => drop(place.insert((Box::new(object), origin))),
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
            let mut names = (self.objects.len()..).map(|number| format!("{prefix}{number}"));
            metadata.name = names.find(|name| self.get(namespace_of(metadata), name).is_none());
        }
        Ok(())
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
            name: std::mem::take(&mut container.name),
            ports: container.ports.take(),
            resources: container.resources.take(),
            restart_policy: container.restart_policy.take(),
            ..Container::default()
        };
    }
}
