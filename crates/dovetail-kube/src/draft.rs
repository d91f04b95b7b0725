//! Editing a cluster-scoped object, and writing back only what changed.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::api::{Api, Kind, version};
use crate::error::ApiError;

/// An object as it is stored, and a copy that is made when it is first borrowed for editing.
pub struct Draft<K> {
    stored: Arc<K>,
    edited: Arc<K>,
}

impl<K: Kind + Serialize + PartialEq> Draft<K> {
    /// With no edits yet.
    pub fn of(stored: &K) -> Self {
        Self::sharing(Arc::new(stored.clone()))
    }

    /// As [`of`](Self::of), but spares a copy.
    pub fn sharing(stored: Arc<K>) -> Self {
        Self { edited: Arc::clone(&stored), stored }
    }

    /// With these edits.
    pub fn edited(stored: Arc<K>, edited: K) -> Self {
        Self { stored, edited: Arc::new(edited) }
    }

    /// The object as it was last read or written.
    pub fn stored(&self) -> &Arc<K> {
        &self.stored
    }

    /// Writes the edits, status last, and waits for the cache to show them.
    ///
    /// Fails as stale if the object has changed since it was read. Fields that Dovetail does not
    /// know are kept.
    pub async fn save(&mut self, api: &Api) -> Result<(), ApiError> {
        let before = version(&*self.stored);
        self.write(api).await?;
        if version(&*self.stored) != before {
            api.await_cache::<K>(version(&*self.stored)).await;
        }
        Ok(())
    }

    /// As [`save`](Self::save), without the wait.
    pub async fn write(&mut self, api: &Api) -> Result<(), ApiError> {
        if self.stored == self.edited {
            return Ok(());
        }
        let mut patch = changes(&*self.stored, &*self.edited)?;
        let status: Map<_, _> = patch.remove_entry("status").into_iter().collect();
        let (objects, name, params) = (api.all::<K>(), self.name_any(), PatchParams::default());
        if !patch.is_empty() {
            let patch = guarded(patch, &*self.stored);
            self.stored = trimmed(api.call(objects.patch(&name, &params, &patch)).await?);
        }
        if !status.is_empty() {
            let status = guarded(status, &*self.stored);
            self.stored = trimmed(api.call(objects.patch_status(&name, &params, &status)).await?);
        }
        self.edited = Arc::clone(&self.stored);
        Ok(())
    }
}

/// Drops `managedFields`, which nothing reads and which is slow to copy.
fn trimmed<K: Kind>(mut object: K) -> Arc<K> {
    object.meta_mut().managed_fields = None;
    Arc::new(object)
}

/// The merge patch that turns `stored` into `edited`, and that applies only to this version of it.
pub fn merge_patch<K: Kind + Serialize>(stored: &K, edited: &K) -> Result<Patch<Value>, ApiError> {
    Ok(guarded(changes(stored, edited)?, stored))
}

fn changes<K: Serialize>(old: &K, new: &K) -> serde_json::Result<Map<String, Value>> {
    let fields = |object: &K| match serde_json::to_value(object)? {
        Value::Object(fields) => Ok(fields),
        _ => Err(serde::ser::Error::custom("not an object")),
    };
    Ok(difference(&fields(old)?, &fields(new)?))
}

fn guarded(patch: Map<String, Value>, stored: &impl Kind) -> Patch<Value> {
    let mut patch = Value::Object(patch);
    patch["metadata"]["resourceVersion"] = stored.resource_version().into();
    Patch::Merge(patch)
}

impl<K> Deref for Draft<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.edited
    }
}

impl<K: Clone> DerefMut for Draft<K> {
    fn deref_mut(&mut self) -> &mut K {
        Arc::make_mut(&mut self.edited)
    }
}

fn difference(old: &Map<String, Value>, new: &Map<String, Value>) -> Map<String, Value> {
    let removed = old.keys().filter(|key| !new.contains_key(*key));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    let changed = changed.map(|(key, value)| match (old.get(key), value) {
        (Some(Value::Object(old)), Value::Object(new)) => {
            (key.clone(), difference(old, new).into())
        }
        _ => (key.clone(), value.clone()),
    });
    removed.map(|key| (key.clone(), Value::Null)).chain(changed).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_names_only_what_changed() {
        let old = json!({"same": 1, "gone": 1, "map": {"same": 1, "gone": 1}, "list": [1, 2]});
        let new = json!({"same": 1, "new": 1, "map": {"same": 1}, "list": [1]});
        let patch = difference(old.as_object().unwrap(), new.as_object().unwrap());
        let expected = json!({"gone": null, "new": 1, "map": {"gone": null}, "list": [1]});
        assert_eq!(Value::Object(patch), expected);
    }
}
