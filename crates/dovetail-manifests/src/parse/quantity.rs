//! Quantities as people type them.

use dovetail_resources::Quantity;

use super::scalar;
use super::tree::{Node, Value};
use crate::diagnostic::Problem;

/// The text of a valid quantity.
pub fn read(node: &Node<'_>) -> Result<String, Problem> {
    let text = match &node.value {
        // A chart with a value unset writes `cpu:`, which the API server reads as zero.
        Value::Null => "0".to_owned(),
        Value::Plain(text) => {
            scalar::integer(text).map_or_else(|| text.to_string(), |n| n.to_string())
        }
        Value::Text(text) => text.trim().to_owned(),
        _ => {
            let message = format!("expected a quantity, found {}", node.describe());
            return Err(Problem::new(message).hint("check the indentation of this field"));
        }
    };
    if text.parse::<Quantity>().is_ok() {
        return Ok(text);
    }
    let hint = match correction(&text) {
        Some(correction) => format!("did you mean {correction}?"),
        None => {
            "write a number with an optional unit, such as 2, 0.5, 250m, 512Mi or 1G".to_owned()
        }
    };
    Err(Problem::new(format!("{} is not a quantity", node.describe())).hint(hint))
}

/// What was meant by the likes of `512MB`, `1 gi` and `2 cores`.
fn correction(text: &str) -> Option<String> {
    let unit_start = text.find(|c: char| !c.is_ascii_digit() && c != '.')?;
    let (number, unit) = text.split_at(unit_start);
    number.parse::<Quantity>().ok()?;
    let unit = unit.trim();
    let lowercase = unit.to_ascii_lowercase();
    if unit == "m" || ["mc", "mcpu", "millicores"].contains(&&*lowercase) {
        return Some(format!("`{number}m`"));
    }
    if ["b", "bytes", "core", "cores", "cpu", "cpus", "vcpu"].contains(&&*lowercase) {
        return Some(format!("`{number}`"));
    }
    let prefix = lowercase.trim_end_matches(['i', 'b']).to_ascii_uppercase();
    let binary = format!("{number}{prefix}i");
    binary.parse::<Quantity>().ok()?;
    Some(if lowercase.contains('i') {
        format!("`{binary}`")
    } else {
        format!("`{binary}` or `{number}{}`", prefix.replace('K', "k"))
    })
}
