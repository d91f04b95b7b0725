//! Paths to fields that cost nothing until a problem needs one.

use dovetail_api::{FieldPath, Segment};

/// The way from an object's root to a field, kept on the stack while walking the object.
#[derive(Clone, Copy)]
pub enum LazyPath<'a> {
    Root,
    Key(&'a LazyPath<'a>, &'a str),
    Index(&'a LazyPath<'a>, usize),
}

impl LazyPath<'_> {
    pub fn key<'a>(&'a self, key: &'a str) -> LazyPath<'a> {
        LazyPath::Key(self, key)
    }

    pub fn index(&self, index: usize) -> LazyPath<'_> {
        LazyPath::Index(self, index)
    }

    pub fn path(&self) -> FieldPath {
        match *self {
            Self::Root => FieldPath::default(),
            Self::Key(parent, key) => parent.path().field(key),
            Self::Index(parent, index) => parent.path().index(index),
        }
    }
}

/// The keys on a path, without its list indices.
pub fn keys_of(path: &FieldPath) -> Vec<&str> {
    let keys = path.segments().iter().filter_map(|segment| match segment {
        Segment::Field(key) => Some(key.as_str()),
        Segment::Index(_) => None,
    });
    keys.collect()
}
