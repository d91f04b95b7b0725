//! The text of one scrape.

use std::fmt::Write;

/// The reply to one scrape: a [registry's](crate::Registry::page) metrics, and then gauges that are worked out on the spot.
///
/// Series for each pod or node belong here. They take no memory between scrapes, and cannot outlive
/// their object.
#[derive(Debug)]
pub struct Page(pub(crate) String);

impl Page {
    /// Begins a gauge. Each name may be begun once.
    pub fn gauge<'a>(&'a mut self, name: &'a str, help: &str) -> Samples<'a> {
        self.family(name, "gauge", help)
    }

    pub(crate) fn family<'a>(&'a mut self, name: &'a str, kind: &str, help: &str) -> Samples<'a> {
        let _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
        Samples { text: &mut self.0, name }
    }
}

impl From<Page> for String {
    fn from(page: Page) -> Self {
        page.0
    }
}

/// The series of one metric on a [`Page`].
#[derive(Debug)]
pub struct Samples<'a> {
    text: &'a mut String,
    name: &'a str,
}

impl Samples<'_> {
    /// Adds a series. Empty labels are left out, which means the same to Prometheus.
    pub fn add<'l>(&mut self, labels: impl IntoIterator<Item = (&'l str, &'l str)>, value: f64) {
        self.add_part("", labels, value);
    }

    pub(crate) fn add_part<'l>(
        &mut self,
        suffix: &str,
        labels: impl IntoIterator<Item = (&'l str, &'l str)>,
        value: f64,
    ) {
        let text = &mut *self.text;
        text.extend([self.name, suffix]);
        let mut separator = "{";
        for (name, value) in labels.into_iter().filter(|(_, value)| !value.is_empty()) {
            text.extend([separator, name, "=\""]);
            for character in value.chars() {
                match character {
                    '\n' => text.push_str("\\n"),
                    '"' | '\\' => text.extend(['\\', character]),
                    _ => text.push(character),
                }
            }
            separator = "\",";
        }
        let end = if separator == "{" { "" } else { "\"}" };
        let _ = writeln!(text, "{end} {value}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_values_stay_text() {
        let mut page = Page(String::new());
        let mut samples = page.gauge("pods", "Pods.");
        samples.add([("a", "x\"} 1\n\\"), ("empty", ""), ("b", "y")], 2.0);
        samples.add([], 0.5);
        let lines: Vec<_> = page.0.lines().skip(2).collect();
        assert_eq!(lines, [r#"pods{a="x\"} 1\n\\",b="y"} 2"#, "pods 0.5"]);
    }
}
