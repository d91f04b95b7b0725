//! Decoding watched objects, so that one unreadable object does not end its watch.
//!
//! kube's `DeserializeGuard` does the same, but builds each object three times over, with its
//! `managedFields`. Those are half of a pod's text, and nothing here reads them.

use std::borrow::Cow;
use std::fmt;

use kube::Resource;
use kube::api::ObjectMeta;
use kube::core::error_boundary::InvalidObject;
use serde::de::{DeserializeOwned, DeserializeSeed, Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

/// An object without its `managedFields`, or else why it cannot be read.
#[derive(Clone, Debug)]
pub struct Decoded<K>(pub Result<K, InvalidObject>);

impl<'de, K: DeserializeOwned> Deserialize<'de> for Decoded<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = Without(&["metadata", "managedFields"]).deserialize(deserializer)?;
        let error = match K::deserialize(&object) {
            Ok(decoded) => return Ok(Self(Ok(decoded))),
            Err(error) => error.to_string(),
        };
        let metadata = ObjectMeta::deserialize(&object["metadata"]).map_err(D::Error::custom)?;
        Ok(Self(Err(InvalidObject { error, metadata })))
    }
}

/// Reads a JSON object, and skips the field at the end of this path.
struct Without(&'static [&'static str]);

impl<'de> DeserializeSeed<'de> for Without {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Without {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let value = match self.0 {
                [last] if *last == key => {
                    entries.next_value::<IgnoredAny>()?;
                    continue;
                }
                [first, rest @ ..] if *first == key => entries.next_value_seed(Self(rest))?,
                _ => entries.next_value()?,
            };
            fields.insert(key, value);
        }
        Ok(fields.into())
    }
}

impl<K: Resource<DynamicType = ()>> Resource for Decoded<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind((): &()) -> Cow<'_, str> {
        K::kind(&())
    }

    fn group((): &()) -> Cow<'_, str> {
        K::group(&())
    }

    fn version((): &()) -> Cow<'_, str> {
        K::version(&())
    }

    fn plural((): &()) -> Cow<'_, str> {
        K::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.as_ref().map_or_else(|invalid| &invalid.metadata, K::meta)
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.as_mut().map_or_else(|invalid| &mut invalid.metadata, K::meta_mut)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use serde_json::{from_str, from_value, json};

    use super::*;

    #[test]
    fn only_managed_fields_are_left_out() {
        let metadata = json!({"name": "web", "labels": {"managedFields": "kept"}});
        let mut pod = json!({"metadata": metadata, "spec": {"containers": [{"name": "app"}]}});
        let expected: Pod = from_value(pod.clone()).unwrap();
        pod["metadata"]["managedFields"] = json!([{"manager": "kubectl"}]);
        assert_eq!(from_str::<Decoded<Pod>>(&pod.to_string()).unwrap().0.unwrap(), expected);
    }

    #[test]
    fn an_unreadable_object_keeps_its_name() {
        let pod = json!({"metadata": {"name": "web"}, "spec": {"containers": 7}}).to_string();
        let invalid = from_str::<Decoded<Pod>>(&pod).unwrap().0.unwrap_err();
        assert_eq!(invalid.metadata.name.as_deref(), Some("web"));
        assert!(invalid.error.contains("integer `7`"), "{invalid}");
    }
}
