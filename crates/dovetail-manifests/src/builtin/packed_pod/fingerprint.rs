//! Telling that a dumped pod is written as another was, without decoding it.

use crate::parse::{Node, Value, is_admitted};

/// The fields of a spec and a status in which replicas differ.
pub const NODE: [&str; 2] = ["spec", "nodeName"];
pub const START: [&str; 2] = ["status", "startTime"];

/// All of a pod that goes into its body, as bytes. It is empty for a pod that no cluster has taken.
#[derive(Default)]
pub struct Fingerprint(Vec<u8>);

impl Fingerprint {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn matches(&self, other: &Self) -> bool {
        !self.0.is_empty() && self.0 == other.0
    }

    /// Becomes that of this pod.
    pub fn take(&mut self, pod: &Node<'_>) {
        self.clear();
        if !is_admitted(pod.get("metadata")) {
            return;
        }
        for part in pod.fields().iter().filter(|part| part.key != "metadata") {
            self.text(b':', &part.key);
            let own = [NODE, START].into_iter().find(|[outer, _]| part.key == *outer);
            self.value(&part.node, own.map(|[_, inner]| inner));
        }
    }

    /// Leaves out the field `own` of a map, or of the tokens in a list. Values that differ in
    /// anything else give other bytes.
    fn value(&mut self, node: &Node<'_>, own: Option<&str>) {
        match &node.value {
            Value::Null => self.0.push(b'~'),
            Value::Conflict { .. } => self.0.push(b'!'),
            Value::Plain(text) => self.text(b'=', text),
            Value::Text(text) => self.text(b'"', text),
            Value::List(items) => {
                self.0.push(b'[');
                items.iter().for_each(|item| self.value(item, own.filter(|_| is_token(item))));
                self.0.push(b']');
            }
            Value::Map(fields) => {
                self.0.push(b'{');
                for field in fields.iter().filter(|field| Some(&*field.key) != own) {
                    self.text(b':', &field.key);
                    self.value(&field.node, (field.key == "volumes").then_some("name"));
                }
                self.0.push(b'}');
            }
        }
    }

    fn text(&mut self, mark: u8, text: &str) {
        self.0.push(mark);
        self.0.extend_from_slice(text.as_bytes());
        // No UTF-8 has this byte.
        self.0.push(0xFF);
    }
}

/// The volume for a pod's token has another name in each replica, and is not kept.
fn is_token(item: &Node<'_>) -> bool {
    item.get("projected").is_some_and(|it| matches!(it.value, Value::Map(_)))
        && item.get("name").is_some_and(|it| it.text().is_some())
}
