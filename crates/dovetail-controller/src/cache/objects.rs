//! A cache of nodes or claims.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use dovetail_kube::Kind;
use kube::ResourceExt;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::Event;

/// Objects that each stand for a machine, by name and by provider ID.
pub(crate) struct Objects<K: Kind> {
    writer: Writer<K>,
    store: Store<K>,
    provider_id: fn(&K) -> Option<&str>,
    names: HashMap<String, BTreeSet<String>>,
}

impl<K: Kind> Objects<K> {
    pub fn new(provider_id: fn(&K) -> Option<&str>) -> Self {
        let (store, mut writer) = kube::runtime::reflector::store();
        // Lists reach this cache one object at a time, so the store need not wait for one.
        writer.apply_watcher_event(&Event::InitDone);
        Self { writer, store, provider_id, names: HashMap::new() }
    }

    pub fn store(&self) -> Store<K> {
        self.store.clone()
    }

    pub fn get(&self, name: &str) -> Option<Arc<K>> {
        self.store.get(&ObjectRef::new(name))
    }

    /// In order of name.
    pub fn all(&self) -> Vec<Arc<K>> {
        let mut all = self.store.state();
        all.sort_by(|a, b| a.meta().name.cmp(&b.meta().name));
        all
    }

    pub fn of_machine(&self, provider_id: Option<&str>) -> Vec<Arc<K>> {
        let names = provider_id.and_then(|id| self.names.get(id));
        names.into_iter().flatten().filter_map(|name| self.get(name)).collect()
    }

    /// Returns the object that it replaces.
    pub(super) fn insert(&mut self, object: K) -> Option<Arc<K>> {
        let old = self.unindex(&object.name_any());
        if let Some(id) = (self.provider_id)(&object) {
            self.names.entry(id.into()).or_default().insert(object.name_any());
        }
        self.writer.apply_watcher_event(&Event::Apply(object));
        old
    }

    pub(super) fn remove(&mut self, name: &str) -> Option<Arc<K>> {
        let old = self.unindex(name)?;
        self.writer.apply_watcher_event(&Event::Delete(K::clone(&old)));
        Some(old)
    }

    fn unindex(&mut self, name: &str) -> Option<Arc<K>> {
        let old = self.get(name)?;
        if let Some(id) = (self.provider_id)(&old)
            && let Some(names) = self.names.get_mut(id)
            && names.remove(name)
            && names.is_empty()
        {
            self.names.remove(id);
        }
        Some(old)
    }
}
