//! Assembles the events of a YAML or JSON parser into a tree.

use std::borrow::Cow;
use std::mem;

use dovetail_api::{FieldPath, Segment};

use super::Bulk;
use super::tree::{Field, Node, VALUE_BYTES, Value, bytes};
use crate::diagnostic::Problem;
use crate::limits;

#[derive(Default)]
pub struct Builder<'text> {
    open: Vec<Collection<'text>>,
    /// The children of every open collection, innermost last. A list's items have empty keys.
    children: Vec<Field<'text>>,
}

struct Collection<'text> {
    is_map: bool,
    line: u32,
    first_child: usize,
    has_keys: bool,
    /// `None` for an object, whose first fields will tell.
    bulk: Option<Bulk>,
    /// A key that waits for its value, with its line.
    key: Option<(Cow<'text, str>, u32)>,
}

impl Collection<'_> {
    fn key(&self) -> Option<&str> {
        self.key.as_ref().map(|(key, _)| &**key)
    }
}

impl<'text> Builder<'text> {
    pub fn open(&mut self, is_map: bool, line: u32, bulk: Option<Bulk>) -> Result<(), Problem> {
        self.check_nesting(1, line)?;
        let first_child = self.children.len();
        self.open.push(Collection { is_map, line, first_child, has_keys: false, bulk, key: None });
        Ok(())
    }

    /// Ends the innermost collection, which is yet to be [added](Self::add).
    pub fn close(&mut self) -> Result<Option<Node<'text>>, Problem> {
        let Some(collection) = self.open.pop() else { return Ok(None) };
        let Collection { is_map, line, first_child, .. } = collection;
        gather(is_map, line, &mut self.children, first_child).map(Some)
    }

    /// Adds a key or a value to the innermost collection.
    pub fn add(&mut self, node: Node<'text>) -> Result<(), Problem> {
        match node.value {
            _ if !self.awaits_key() => self.add_value(node),
            Value::Plain(key) | Value::Text(key) => self.add_key(key, node.line),
            Value::Null => self.add_key(Cow::Borrowed("null"), node.line),
            _ => return Err(Problem::new("a key must be text").on_line(node.line)),
        }
        Ok(())
    }

    fn add_key(&mut self, key: Cow<'text, str>, line: u32) {
        let Some(parent) = self.open.last_mut() else { return };
        if !mem::replace(&mut parent.has_keys, true) {
            parent.line = line;
        }
        parent.key = Some((key, line));
    }

    fn add_value(&mut self, node: Node<'text>) {
        let is_kept = !self.awaits_bulk();
        let Some(parent) = self.open.last_mut() else { return };
        let (key, line) = parent.key.take().unwrap_or((Cow::Borrowed(""), node.line));
        self.children.extend(is_kept.then_some(Field { key, node: Node { line, ..node } }));
    }

    pub fn awaits_key(&self) -> bool {
        self.open.last().is_some_and(|parent| parent.is_map && parent.key.is_none())
    }

    /// Whether the next value is all bulk, and will be dropped.
    pub fn awaits_bulk(&self) -> bool {
        self.key().is_some_and(|key| self.bulk().skips(key))
    }

    /// What is bulk in the innermost collection.
    pub fn bulk(&self) -> Bulk {
        self.open.last().map_or(Bulk::NONE, |innermost| {
            innermost
                .bulk
                .unwrap_or_else(|| Bulk::of_start(&self.children[innermost.first_child..]))
        })
    }

    /// The key of the next value.
    pub fn key(&self) -> Option<&str> {
        self.open.last()?.key()
    }

    /// A field that the open map at this depth has so far.
    pub fn field(&self, depth: usize, key: &str) -> Option<&Field<'text>> {
        self.open.get(depth).filter(|collection| collection.is_map)?;
        self.children_at(depth).iter().find(|field| field.key == key)
    }

    /// The way from the open collection at this depth to the next value.
    pub fn path_from(&self, depth: usize) -> FieldPath {
        let step = |(depth, collection): (usize, &Collection<'_>)| match collection.is_map {
            true => collection.key().map(|key| Segment::Field(key.to_owned())),
            false => Some(Segment::Index(self.children_at(depth).len())),
        };
        self.open.iter().enumerate().skip(depth).map_while(step).collect()
    }

    /// The open collection at this depth, as if it ended here.
    pub fn abandon(&mut self, depth: usize) -> Option<Node<'text>> {
        while self.open.len() > depth + 1 {
            let inner = self.close().ok()??;
            self.add(inner).ok()?;
        }
        self.close().ok()?
    }

    pub fn check_nesting(&self, more: usize, line: u32) -> Result<(), Problem> {
        let depth = self.open.len() + more;
        if depth > limits::NESTING { Err(too_deep(line)) } else { Ok(()) }
    }

    fn children_at(&self, depth: usize) -> &[Field<'text>] {
        let start = |depth| self.open.get(depth).map(|it: &Collection<'_>| it.first_child);
        let end = self.children.len();
        &self.children[start(depth).unwrap_or(end)..start(depth + 1).unwrap_or(end)]
    }
}

/// Takes the children from `first` on, and makes a collection of them.
pub fn gather<'text>(
    is_map: bool,
    line: u32,
    children: &mut Vec<Field<'text>>,
    first: usize,
) -> Result<Node<'text>, Problem> {
    let is_plain = is_map && sort(&mut children[first..]);
    let children = children.drain(first..);
    let size = children.as_slice().iter().fold(VALUE_BYTES, |size, child| {
        size.saturating_add(child.node.size).saturating_add(bytes(&child.key))
    });
    let value = if !is_map {
        Value::List(children.map(|child| child.node).collect())
    } else if is_plain {
        Value::Map(children.collect())
    } else {
        Value::Map(merge_fields(children.collect())?.into())
    };
    Ok(Node { line, size, value })
}

pub fn too_deep(line: u32) -> Problem {
    Problem::new(format!("values nest deeper than the limit of {} levels", limits::NESTING))
        .on_line(line)
}

fn is_merge(field: &Field<'_>) -> bool {
    field.key == "<<"
}

/// Sorts a map's fields, and says whether they have no repeated key and no merge key.
fn sort(fields: &mut [Field<'_>]) -> bool {
    // Most keys differ in their first byte, which is quicker to compare than text.
    let first = |field: &Field<'_>| field.key.bytes().next();
    fields.sort_by(|a, b| first(a).cmp(&first(b)).then_with(|| a.key.cmp(&b.key)));
    !fields.iter().any(is_merge) && fields.windows(2).all(|pair| pair[0].key != pair[1].key)
}

/// Folds the repeated keys of sorted fields, and applies merge keys.
fn merge_fields(mut fields: Vec<Field<'_>>) -> Result<Vec<Field<'_>>, Problem> {
    let merges: Vec<_> = fields.extract_if(.., |field| is_merge(field)).collect();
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
    sort(&mut fields);
    fields.dedup_by(|again, first| again.key == first.key);
    Ok(fields)
}
