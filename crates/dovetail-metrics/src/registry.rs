//! Where the series of metrics are kept.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use prometheus::TextEncoder;
use prometheus::core::Collector;

use crate::{Page, summary};

/// The series of some metrics. Clones share them.
#[derive(Clone, Default)]
pub struct Registry {
    collectors: prometheus::Registry,
    /// The same collectors, by name.
    by_name: Arc<Mutex<HashMap<&'static str, Box<dyn Any + Send>>>>,
    summaries: Arc<Mutex<summary::Families>>,
}

impl fmt::Debug for Registry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Registry").finish_non_exhaustive()
    }
}

impl Registry {
    /// A registry with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// The process's registry, which a metric's own methods record in.
    pub fn global() -> &'static Self {
        static GLOBAL: LazyLock<Registry> = LazyLock::new(Registry::new);
        &GLOBAL
    }

    /// A page that holds every metric that has been used.
    pub fn page(&self) -> Page {
        // Encoding fails only for a family with no series, and gathering drops those.
        let text = TextEncoder::new().encode_to_string(&self.collectors.gather());
        let mut page = Page(text.unwrap_or_default());
        summary::write_all(&mut self.summaries(), &mut page);
        page
    }

    /// A malformed or conflicting declaration fails tests, and in a release only goes unpublished.
    pub(crate) fn collector<C: Collector + Clone + 'static>(
        &self,
        name: &'static str,
        make: impl FnOnce() -> prometheus::Result<C>,
    ) -> Option<C> {
        let register = || -> Box<dyn Any + Send> {
            let made =
                make().and_then(|it| self.collectors.register(Box::new(it.clone())).map(|()| it));
            Box::new(made.ok())
        };
        let mut by_name = self.by_name.lock().unwrap_or_else(PoisonError::into_inner);
        let collector = by_name.entry(name).or_insert_with(register).downcast_ref::<Option<C>>();
        debug_assert!(collector.is_some_and(Option::is_some), "{name} is badly declared");
        collector.cloned().flatten()
    }

    pub(crate) fn summaries(&self) -> MutexGuard<'_, summary::Families> {
        self.summaries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Counter;

    #[test]
    fn registries_count_apart() {
        static CALLS: Counter<0> = Counter::new("calls_total", "Calls.", []);
        let (first, second) = (Registry::new(), Registry::new());
        first.add(&CALLS, [], 2);
        second.inc(&CALLS, []);
        assert!(String::from(first.page()).ends_with("calls_total 2\n"));
        assert!(String::from(second.page()).ends_with("calls_total 1\n"));
        assert!(!crate::render().contains("calls_total"));
    }
}
