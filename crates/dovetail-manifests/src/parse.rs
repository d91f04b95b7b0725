//! Reads YAML and JSON as people and tools write them, and says precisely what is wrong with them.
//!
//! A [`window`] slides over the text, which becomes parser events ([`yaml`], [`json`]). Events become
//! documents ([`stream`], [`builder`]), and documents hold objects ([`object`]), which the caller may
//! [`decode`](decode()). Only a few objects are in memory at a time.

mod builder;
mod bulk;
mod decode;
mod json;
mod json_value;
mod lazy_path;
mod object;
mod quantity;
mod scalar;
mod schema;
mod stream;
mod syntax_hints;
#[cfg(test)]
mod tests;
mod tree;
mod window;
mod yaml;

use std::io::{self, Read};
use std::sync::Arc;

pub use bulk::{Bulk, is_admitted};
pub use decode::{decode, decode_field};
pub use json_value::{Scalars, to_json};
pub use lazy_path::{LazyPath, keys_of};
use object::NotAnObject;
pub use object::{Object, group_of};
pub use schema::{KnownFields, closest, fields_outside, schema_of, unknown_field};
use stream::{Sink, Stop, Stream};
pub use tree::{Node, Value, quoted};
use window::Window;

use crate::diagnostic::{Diagnostics, Origin};

/// What is called with each object that is read.
pub type Visitor<'a> = dyn FnMut(Object<'_, '_>, &mut Diagnostics) + Send + 'a;

/// The contents of a file, or of something like one.
pub struct Source<'a> {
    pub name: Arc<str>,
    /// In UTF-8.
    pub text: &'a mut dyn Read,
    /// A folder may hold other YAML beside its manifests. A file asked for by name may not.
    pub is_from_folder: bool,
    /// Whether its objects may come without their [`Bulk`].
    pub skips_bulk: bool,
}

/// Visits each object of a source, in order. What is wrong with the text goes to `diagnostics`.
pub fn read(
    source: Source<'_>,
    diagnostics: &mut Diagnostics,
    visit: &mut Visitor<'_>,
) -> io::Result<()> {
    let Source { name, text, is_from_folder, skips_bulk } = source;
    let (file, mut window, mut has_objects) = (Origin::file(&name), Window::new(text), false);
    let outcome = parse(&mut window, name.ends_with(".json"), skips_bulk, &mut |document| {
        Object::visit_all(document, &name, &mut |found| match found {
            Ok(object) => {
                has_objects = true;
                visit(object, diagnostics);
            }
            Err(NotAnObject::Unrelated(problem)) if is_from_folder => {
                diagnostics.warn(&file, problem.hint("it was skipped"));
            }
            Err(NotAnObject::Unrelated(problem) | NotAnObject::Malformed(problem)) => {
                diagnostics.error(&file, problem);
            }
        });
    });
    match outcome {
        Ok(()) => {}
        Err(Stop::Unreadable(error)) => return Err(error),
        Err(Stop::Malformed(problem)) => {
            diagnostics.error(&file, syntax_hints::explain(problem, &window));
        }
        Err(Stop::Oversized(start, problem)) => {
            let problem = problem.hint("the rest of the file was skipped");
            if is_from_folder && !has_objects && !object::may_be_object(&start) {
                diagnostics.warn(&file, problem);
            } else {
                diagnostics.error(&object::origin_of(&start, &name), problem);
            }
        }
    }
    Ok(())
}

fn parse(
    window: &mut Window<'_>,
    is_named_json: bool,
    skips_bulk: bool,
    sink: &mut Sink<'_>,
) -> Result<(), Stop> {
    let mut stream = Stream::new(sink, skips_bulk);
    if is_named_json {
        return json::parse(window, &mut stream);
    }
    json::parse_leading(window, &mut stream)?;
    yaml::parse(window, &mut stream)
}

fn line_number(line: usize) -> u32 {
    u32::try_from(line).unwrap_or(u32::MAX)
}
