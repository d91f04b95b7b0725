//! The objects of the input, from reading to a snapshot.

use std::io::Read;
use std::path::Path;
use std::time::Instant;

use dovetail_cloud::OfflineProvider;
use dovetail_planner::config::Gate;
use kube::Client;

use crate::builtin::{BuiltinObjects, KindName};
use crate::diagnostic::Origin;
use crate::input::files::Purpose;
use crate::input::{cluster, files, text};
use crate::karpenter::{KarpenterObjects, Strictness};
use crate::parse::{self, Object, Source};
use crate::snapshot::{self, Parts};
use crate::{Diagnostics, Error, ListError, Settings, Snapshot};

/// Parsed objects of the kinds that bear on a plan. Their order makes no difference.
///
/// Reading goes on past a bad file or object, which it records in the [`Diagnostics`]. Give the
/// same diagnostics to the next step, which fails if they hold an error.
pub struct Manifests<P> {
    builtin: BuiltinObjects,
    karpenter: KarpenterObjects<P>,
    /// Objects of any kind, repeats included.
    seen: usize,
    is_live: bool,
}

/// How many objects [`Manifests::validate`] has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Validated {
    /// Those that were checked.
    pub checked: usize,
    /// Those of other kinds, and repeats.
    pub skipped: usize,
}

impl<P: OfflineProvider> Manifests<P> {
    /// Reads files, standard input for `-`, and the YAML and JSON files in folders at any depth.
    ///
    /// A kustomization or a chart is rendered by the `kubectl` or `helm` on the `PATH`.
    pub fn from_paths(
        provider: P,
        paths: &[impl AsRef<Path>],
        diagnostics: &mut Diagnostics,
    ) -> Self {
        let mut manifests = Self::new(provider);
        files::visit(paths, Purpose::Planning, diagnostics, &mut |object, found| {
            manifests.add(object, found)
        });
        manifests
    }

    /// Reads one stream of YAML or JSON, which diagnostics call `name`.
    pub fn from_reader(
        provider: P,
        name: &str,
        reader: impl Read,
        diagnostics: &mut Diagnostics,
    ) -> Self {
        let mut manifests = Self::new(provider);
        let (name, text) = (name.into(), &mut text::decode(reader));
        let file = Origin::file(&name);
        let source = Source { name, text, is_from_folder: false, skips_bulk: true };
        let read = parse::read(source, diagnostics, &mut |it, found| manifests.add(it, found));
        read.unwrap_or_else(|error| diagnostics.error(&file, text::unreadable(&error)));
        manifests
    }

    /// Lists a cluster's objects, leaving out the kinds whose gates are off in `settings`.
    ///
    /// Whoever plans a cluster may be unable to edit it, so in a snapshot of these a bad object
    /// gets only a warning.
    pub async fn from_cluster(
        provider: P,
        client: &Client,
        settings: &Settings,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self, ListError> {
        let mut manifests = Self { is_live: true, ..Self::new(provider) };
        let mut kinds = manifests.builtin.live_kinds(settings.has(Gate::CapacityBuffer));
        kinds.extend(manifests.karpenter.live_kinds(settings));
        manifests.list(client, &kinds, diagnostics).await?;
        manifests.list(client, &manifests.builtin.kinds_for_pods(), diagnostics).await?;
        Ok(manifests)
    }

    async fn list(
        &mut self,
        client: &Client,
        kinds: &[KindName],
        diagnostics: &mut Diagnostics,
    ) -> Result<(), ListError> {
        cluster::visit(client, kinds, diagnostics, &mut |object, found| self.add(object, found))
            .await
    }

    /// Holds Karpenter's kinds to their CRDs as strictly as the API server would. Of the built-in
    /// kinds, only the fields that bear on scheduling are checked.
    pub fn validate(mut self, diagnostics: &mut Diagnostics) -> Result<Validated, Error> {
        self.karpenter.warn_of_old_versions(diagnostics);
        let checked = self.karpenter.len() + self.builtin.len();
        self.karpenter.admit(Strictness::Strict, diagnostics, drop);
        self.builtin.check(diagnostics);
        diagnostics.check()?;
        Ok(Validated { checked, skipped: self.seen - checked })
    }

    /// What a cluster would hold once it had admitted the objects and its workloads had made their
    /// pods, with the instance types of each pool.
    pub fn into_snapshot(
        mut self,
        settings: Settings,
        diagnostics: &mut Diagnostics,
    ) -> Result<Snapshot, Error> {
        let catalog = snapshot::base_catalog(self.karpenter.provider(), &settings)?;
        self.karpenter.warn_of_disabled_gates(&settings, diagnostics);
        let (karpenter, classes) = self.karpenter.admit(Strictness::Lenient, diagnostics, drop);

        let parsed_at = Instant::now();
        let buffers = karpenter.buffers.iter().filter(|_| settings.has(Gate::CapacityBuffer));
        let buffers = snapshot::resolve_buffers(buffers, &self.builtin, diagnostics);
        let builtin = self.builtin.admit(self.is_live, &settings, diagnostics);
        if self.is_live {
            diagnostics.demote_errors();
        }
        diagnostics.check()?;
        let parts = Parts {
            builtin,
            karpenter,
            buffers,
            catalog,
            settings,
            parsed_at,
            is_live: self.is_live,
        };
        Ok(Snapshot::new(self.karpenter.provider(), &classes, parts, diagnostics))
    }

    fn new(provider: P) -> Self {
        let karpenter = KarpenterObjects::new(provider);
        Self { builtin: BuiltinObjects::default(), karpenter, seen: 0, is_live: false }
    }

    fn add(&mut self, object: Object<'_, '_>, diagnostics: &mut Diagnostics) {
        self.seen += 1;
        if !self.builtin.add(object, diagnostics) && !self.karpenter.add(object, diagnostics) {
            self.builtin.add_other(object, diagnostics);
        }
    }
}
