#![doc = include_str!("../README.md")]

mod family;
mod page;
mod registry;
mod summary;

pub use family::{Counter, Gauge, Histogram};
pub use page::{Page, Samples};
pub use registry::Registry;
pub use summary::Summary;

/// The media type of [`render`]'s text.
pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The [process's registry](Registry::global), in Prometheus's text format.
pub fn render() -> String {
    Registry::global().page().into()
}
