//! Hands over the objects of a source as they end, and refuses one that outgrows the limit.
//!
//! The items of a `List` are handed over one by one and then dropped, so that a dump of a whole
//! cluster is never held as one tree.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use super::Bulk;
use super::builder::Builder;
use super::object::too_large;
use super::tree::{Field, Node, VALUE_BYTES, Value};
use crate::diagnostic::Problem;
use crate::limits;

/// The parser's number for an anchor. Zero stands for none.
pub type Anchor = usize;
pub const NO_ANCHOR: Anchor = 0;

/// What takes each document, or each item of a list.
pub type Sink<'a> = dyn FnMut(&Node<'_>) + Send + 'a;

const TYPE: [&str; 2] = ["apiVersion", "kind"];

/// Why the rest of a source is not read.
pub enum Stop {
    Unreadable(io::Error),
    Malformed(Problem),
    /// An object is too large. This is as much of it as was read.
    Oversized(Node<'static>, Box<Problem>),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error)
    }
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Malformed(problem)
    }
}

pub struct Stream<'sink> {
    sink: &'sink mut Sink<'sink>,
    /// Whether objects lose all their [`Bulk`], and not only that of their metadata.
    pub skips_bulk: bool,
    tree: Builder<'static>,
    /// One for each collection that is open in `tree`.
    frames: Vec<Frame>,
    /// The size of what has been read of the open objects. An alias shares its value, so is small.
    held: u32,
    /// Each anchored value, with the levels of nesting inside it.
    anchors: HashMap<Anchor, (Node<'static>, usize)>,
    /// The bytes that aliases have added.
    aliased: u64,
}

struct Frame {
    role: Role,
    anchor: Anchor,
    held_before: u32,
    /// The levels of nesting inside it so far.
    height: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Object,
    /// A list of objects. kubectl writes `kind: List` last, so the key `items` has to be enough.
    Items,
    Other,
}

impl<'sink> Stream<'sink> {
    pub fn new(sink: &'sink mut Sink<'sink>, skips_bulk: bool) -> Self {
        let (tree, frames, anchors) = Default::default();
        Self { sink, skips_bulk, tree, frames, held: 0, anchors, aliased: 0 }
    }

    /// Whether the next value will be dropped, and so need not be parsed.
    pub fn awaits_bulk(&self) -> bool {
        self.tree.awaits_bulk()
    }

    /// How many collections are open.
    pub fn depth(&self) -> usize {
        self.frames.len()
    }

    pub fn scalar(&mut self, node: Node<'static>, anchor: Anchor) -> Result<(), Stop> {
        let size = self.size_of(&node);
        self.finish(node, size, 0, anchor)
    }

    /// A whole value, which is copied only if it cannot be handed over.
    pub fn value(&mut self, node: &Node<'_>) -> Result<(), Stop> {
        if self.hand_over(node) {
            return Ok(());
        }
        self.keep(node.to_static(), self.size_of(node), 0)
    }

    /// `offset` is how much of the source comes before the alias.
    pub fn alias(&mut self, anchor: Anchor, line: u32, offset: usize) -> Result<(), Stop> {
        let refusal = |message: String| Err(Problem::new(message).on_line(line).into());
        let Some((node, height)) = self.anchors.get(&anchor).cloned() else {
            return refusal("this alias is inside the value that it names".into());
        };
        self.aliased += u64::from(node.size);
        if self.aliased > limits::ALIAS_BYTES + limits::ALIAS_GROWTH * offset as u64 {
            let (base, growth) = (limits::ALIAS_BYTES >> 20, limits::ALIAS_GROWTH);
            let limit = format!("{base} MiB plus {growth} times the text before them");
            return refusal(format!("aliases expand beyond the limit of {limit}"));
        }
        self.tree.check_nesting(height, line)?;
        self.finish(Node { line, ..node }, VALUE_BYTES, height, NO_ANCHOR)
    }

    pub fn open(&mut self, is_map: bool, line: u32, anchor: Anchor) -> Result<(), Stop> {
        let role = match self.role() {
            None | Some(Role::Items) if is_map => Role::Object,
            None | Some(Role::Items) => Role::Items,
            Some(Role::Object) if !is_map && self.tree.key() == Some("items") => Role::Items,
            Some(_) => Role::Other,
        };
        self.frames.push(Frame { role, anchor, held_before: self.held, height: 0 });
        // An alias may take the value to a place where more of it is read.
        let outer = if anchor == NO_ANCHOR { self.tree.bulk() } else { Bulk::NONE };
        let is_object = role == Role::Object && self.skips_bulk && anchor == NO_ANCHOR;
        let bulk = (!is_object).then(|| self.tree.key().map_or(outer, |key| outer.below(key)));
        Ok(self.tree.open(is_map, line, bulk)?)
    }

    pub fn close(&mut self) -> Result<(), Stop> {
        let (Some(frame), Some(node)) = (self.frames.pop(), self.tree.close()?) else {
            return Ok(());
        };
        let size = std::mem::replace(&mut self.held, frame.held_before) - frame.held_before;
        self.finish(node, size.saturating_add(VALUE_BYTES), frame.height + 1, frame.anchor)
    }

    /// Gives up on the innermost object, which has passed the limit on this line.
    pub fn oversized(&mut self, line: u32) -> Stop {
        let depth = self.frames.iter().rposition(|frame| frame.role == Role::Object).unwrap_or(0);
        let problem = too_large().in_field(self.tree.path_from(depth)).on_line(line);
        let start = self.tree.abandon(depth).unwrap_or_else(|| Node::scalar(Value::Null, line));
        Stop::Oversized(start, Box::new(problem))
    }

    fn role(&self) -> Option<Role> {
        self.frames.last().map(|frame| frame.role)
    }

    /// A key counts only for its text.
    fn size_of(&self, node: &Node<'_>) -> u32 {
        node.size - if self.tree.awaits_key() { VALUE_BYTES } else { 0 }
    }

    fn finish(
        &mut self,
        node: Node<'static>,
        size: u32,
        height: usize,
        anchor: Anchor,
    ) -> Result<(), Stop> {
        if anchor != NO_ANCHOR {
            self.anchors.insert(anchor, (node.clone(), height));
        }
        if self.hand_over(&node) { Ok(()) } else { self.keep(node, size, height) }
    }

    fn hand_over(&mut self, node: &Node<'_>) -> bool {
        match self.role() {
            None => {
                (self.sink)(node);
                // Anchors end with their document.
                self.anchors = HashMap::new();
            }
            Some(Role::Items) if TYPE.iter().all(|key| node.get(key).is_some()) => {
                (self.sink)(node)
            }
            Some(Role::Items) if let Some(list) = self.list_of_one(node) => (self.sink)(&list),
            Some(_) => return false,
        }
        true
    }

    /// The API server names the type of a list first, and not that of its items.
    fn list_of_one<'text>(&self, item: &Node<'text>) -> Option<Node<'text>> {
        let [version, kind] = TYPE.map(|key| self.tree.field(self.depth().checked_sub(2)?, key));
        let (version, kind) = (version?.clone(), kind?.clone());
        kind.node.text().filter(|kind| kind.ends_with("List"))?;
        let holding = |value| Node { line: item.line, size: item.size, value };
        let items =
            Field { key: "items".into(), node: holding(Value::List([item.clone()].into())) };
        Some(holding(Value::Map(Arc::from([version, items, kind]))))
    }

    fn keep(&mut self, node: Node<'static>, size: u32, height: usize) -> Result<(), Stop> {
        // An item that waits for the type of its list is an object of its own, and no part of it.
        if self.role() != Some(Role::Items) || node.get("metadata").is_none() {
            self.held = self.held.saturating_add(size);
        }
        if self.held > limits::OBJECT_BYTES {
            return Err(self.oversized(node.line));
        }
        if let Some(parent) = self.frames.last_mut() {
            parent.height = parent.height.max(height);
        }
        Ok(self.tree.add(node)?)
    }
}
