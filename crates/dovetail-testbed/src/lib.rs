//! A real Kubernetes control plane on loopback, for tests and demos.
//!
//! [`Testbed::start`] runs etcd, kube-apiserver, kube-scheduler and kube-controller-manager. There
//! is no kubelet: Nodes exist only if something creates them. The servers and their files go when
//! the [`Testbed`] is dropped, and also when its process ends in any other way.
//!
//! ```no_run
//! # async fn example() -> Result<(), dovetail_testbed::Error> {
//! use k8s_openapi::api::core::v1::ConfigMap;
//!
//! let bed = dovetail_testbed::Testbed::start().await?;
//! bed.apply_yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: hello}}").await?;
//! bed.wait_for("a ConfigMap", |maps: &[ConfigMap]| !maps.is_empty()).await?;
//! # Ok(())
//! # }
//! ```
//!
//! `docs/testing.md` lists the environment variables.

mod apply;
mod audit;
pub mod aws;
mod bed;
mod cache;
mod chart;
mod control_plane;
mod error;
mod identity;
mod install;
mod overcommit;
mod process;
mod reservation;
mod usage;
pub mod wait;

pub use audit::AuditedRequest;
pub use bed::Testbed;
pub use chart::{CHART, ON_LOOPBACK, granted_rights, render_chart, rights};
pub use control_plane::FILTERING_SCHEDULER;
pub use error::Error;
pub use identity::{Identity, rule};
pub use overcommit::Overcommit;
pub use process::{Process, Scratch};
pub use reservation::Port;
pub use usage::Usage;
