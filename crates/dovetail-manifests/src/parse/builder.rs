//! Assembles the events of a YAML or JSON parser into documents.

use std::borrow::Cow;
use std::collections::HashMap;

use super::tree::{Field, Node, Value};
use crate::diagnostic::Problem;
use crate::limits;

/// What a value counts for besides its text, so that many small values are not free.
const VALUE_BYTES: u32 = 32;

/// The parser's number for an anchor. Zero stands for none.
pub type Anchor = usize;
pub const NO_ANCHOR: Anchor = 0;

/// Hands over each document as it ends.
///
/// The items of a `List` are handed over one by one and then dropped, so that a dump of a whole
/// cluster is never held as one tree.
pub struct Builder<'text, 'sink> {
    sink: &'sink mut dyn FnMut(&Node<'text>),
    open: Vec<Collection<'text>>,
    /// The children of every open collection, innermost last. A list's items have empty keys.
    children: Vec<Field<'text>>,
    /// Each anchored value, with the levels of nesting inside it.
    anchors: HashMap<Anchor, (Node<'text>, usize)>,
    /// The bytes that aliases may still add.
    alias_budget: u64,
}

struct Collection<'text> {
    is_map: bool,
    line: u32,
    anchor: Anchor,
    first_child: usize,
    height: usize,
    /// A key that waits for its value, with its line.
    key: Option<(Cow<'text, str>, u32)>,
}

impl<'text, 'sink> Builder<'text, 'sink> {
    pub fn new(text: &str, sink: &'sink mut dyn FnMut(&Node<'text>)) -> Self {
        let alias_budget = limits::ALIAS_BYTES + limits::ALIAS_GROWTH * text.len() as u64;
        Self { sink, open: vec![], children: vec![], anchors: HashMap::new(), alias_budget }
    }

    pub fn scalar(
        &mut self,
        value: Value<'text>,
        line: u32,
        anchor: Anchor,
    ) -> Result<(), Problem> {
        let mut node = Node { line, size: VALUE_BYTES, value };
        node.size = node.size.saturating_add(node.text().map_or(0, bytes));
        self.add(node, 0, anchor)
    }

    pub fn alias(&mut self, anchor: Anchor, line: u32) -> Result<(), Problem> {
        let Some((node, height)) = self.anchors.get(&anchor).cloned() else {
            return Err(Problem::new("this alias is inside the value that it names").on_line(line));
        };
        self.alias_budget = self.alias_budget.checked_sub(node.size.into()).ok_or_else(|| {
            let (base, growth) = (limits::ALIAS_BYTES >> 20, limits::ALIAS_GROWTH);
            let limit = format!("{base} MiB plus {growth} times the file's size");
            Problem::new(format!("aliases expand beyond the limit of {limit}")).on_line(line)
        })?;
        self.check_nesting(height, line)?;
        self.add(Node { line, ..node }, height, NO_ANCHOR)
    }

    pub fn open_map(&mut self, line: u32, anchor: Anchor) -> Result<(), Problem> {
        self.open(true, line, anchor)
    }

    pub fn open_list(&mut self, line: u32, anchor: Anchor) -> Result<(), Problem> {
        self.open(false, line, anchor)
    }

    pub fn close(&mut self) -> Result<(), Problem> {
        let Some(collection) = self.open.pop() else { return Ok(()) };
        let children = self.children.drain(collection.first_child..);
        let size = children.as_slice().iter().fold(VALUE_BYTES, |size, child| {
            size.saturating_add(child.node.size).saturating_add(bytes(&child.key))
        });
        let value = if !collection.is_map {
            Value::List(children.map(|child| child.node).collect())
        } else if children.as_slice().is_sorted_by(|a, b| a.key < b.key)
            && !children.as_slice().iter().any(is_merge)
        {
            Value::Map(children.collect())
        } else {
            Value::Map(merge_fields(children.collect())?.into())
        };
        let node = Node { line: collection.line, size, value };
        self.add(node, collection.height + 1, collection.anchor)
    }

    fn open(&mut self, is_map: bool, line: u32, anchor: Anchor) -> Result<(), Problem> {
        self.check_nesting(1, line)?;
        let first_child = self.children.len();
        self.open.push(Collection { is_map, line, anchor, first_child, height: 0, key: None });
        Ok(())
    }

    fn check_nesting(&self, more: usize, line: u32) -> Result<(), Problem> {
        if self.open.len() + more > limits::NESTING { Err(too_deep(line)) } else { Ok(()) }
    }

    fn add(&mut self, node: Node<'text>, height: usize, anchor: Anchor) -> Result<(), Problem> {
        if anchor != NO_ANCHOR {
            self.anchors.insert(anchor, (node.clone(), height));
        }
        if self.is_in_list_of_objects()
            && ["apiVersion", "kind"].iter().all(|key| node.get(key).is_some())
        {
            (self.sink)(&node);
            return Ok(());
        }
        let Some(parent) = self.open.last_mut() else {
            (self.sink)(&node);
            // Anchors end with their document.
            self.anchors = HashMap::new();
            return Ok(());
        };
        parent.height = parent.height.max(height);
        if !parent.is_map {
            self.children.push(Field { key: Cow::Borrowed(""), node });
        } else if let Some((key, line)) = parent.key.take() {
            self.children.push(Field { key, node: Node { line, ..node } });
        } else {
            let key = match node.value {
                Value::Plain(key) | Value::Text(key) => key,
                Value::Null => Cow::Borrowed("null"),
                _ => return Err(Problem::new("a key must be text").on_line(node.line)),
            };
            if parent.first_child == self.children.len() {
                // The JSON parser knows the line of a key, but not that of the brace before it.
                parent.line = node.line;
            }
            parent.key = Some((key, node.line));
        }
        Ok(())
    }

    /// kubectl writes `kind: List` after the items, so the key `items` has to be enough.
    fn is_in_list_of_objects(&self) -> bool {
        match &self.open[..] {
            [root] => !root.is_map,
            [root, inner] => {
                !inner.is_map && root.key.as_ref().is_some_and(|(key, _)| key == "items")
            }
            _ => false,
        }
    }
}

pub fn too_deep(line: u32) -> Problem {
    Problem::new(format!("values nest deeper than the limit of {} levels", limits::NESTING))
        .on_line(line)
}

fn bytes(text: &str) -> u32 {
    u32::try_from(text.len()).unwrap_or(u32::MAX)
}

fn is_merge(field: &Field<'_>) -> bool {
    field.key == "<<"
}

/// Sorts a map's fields, folds repeated keys and applies merge keys.
fn merge_fields(mut fields: Vec<Field<'_>>) -> Result<Vec<Field<'_>>, Problem> {
    let merges: Vec<_> = fields.extract_if(.., |field| is_merge(field)).collect();
    fields.sort_by(|a, b| a.key.cmp(&b.key));
    fields.dedup_by(|again, first| {
        let is_repeat = again.key == first.key;
        if is_repeat && !first.node.is_equivalent_to(&again.node) {
            first.node.value = Value::Conflict { first_line: first.node.line };
            first.node.line = again.node.line;
        }
        is_repeat
    });
    if merges.is_empty() {
        return Ok(fields);
    }
    for Field { node: merge, .. } in &merges {
        let maps = match &merge.value {
            Value::List(maps) => maps,
            _ => std::slice::from_ref(merge),
        };
        for map in maps {
            let Value::Map(inherited) = &map.value else {
                let message = format!("`<<` merges maps, but was given {}", map.describe());
                return Err(Problem::new(message).on_line(merge.line));
            };
            fields.extend_from_slice(inherited);
        }
    }
    // The sort is stable, so a map's own keys win, and then those of the earlier merge.
    fields.sort_by(|a, b| a.key.cmp(&b.key));
    fields.dedup_by(|again, first| again.key == first.key);
    Ok(fields)
}
