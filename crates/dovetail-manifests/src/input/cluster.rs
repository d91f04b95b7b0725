//! The objects of a running cluster. It is only ever asked for lists.

use std::io;

use kube::Client;
use kube::api::ListParams;
use kube::core::{ListMeta, Request};
use serde::Deserialize;

use crate::ListError;
use crate::builtin::KindName;
use crate::diagnostic::Diagnostics;
use crate::parse::{self, Source, Visitor};

const PAGE_SIZE: u32 = 500;

#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
}

/// Visits each object of these kinds.
pub async fn visit(
    client: &Client,
    kinds: &[KindName],
    diagnostics: &mut Diagnostics,
    visit: &mut Visitor<'_>,
) -> Result<(), ListError> {
    for kind in kinds {
        let read = |text: &str| {
            let text = &mut text.as_bytes();
            let source =
                Source { name: "<cluster>".into(), text, is_from_folder: false, skips_bulk: true };
            parse::read(source, diagnostics, visit)
        };
        let listed = list(client, kind, read).await;
        listed.map_err(|error| ListError { plural: kind.plural, source: Box::new(error) })?;
    }
    Ok(())
}

async fn list(
    client: &Client,
    kind: &KindName,
    mut read: impl FnMut(&str) -> io::Result<()>,
) -> kube::Result<()> {
    let root = if kind.api_version.contains('/') { "apis" } else { "api" };
    let url = Request::new(format!("/{root}/{}/{}", kind.api_version, kind.plural));
    let mut params = ListParams::default().limit(PAGE_SIZE);
    loop {
        let request = url.list(&params).map_err(kube::Error::BuildRequest)?;
        let text = match client.request_text(request).await {
            // A cluster without Karpenter's CRDs has none of its objects.
            Err(kube::Error::Api(status)) if status.code == 404 && root == "apis" => return Ok(()),
            reply => reply?,
        };
        let page: Page = serde_json::from_str(&text).map_err(kube::Error::SerdeError)?;
        read(&text).map_err(kube::Error::ReadEvents)?;
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => params = params.continue_token(&token),
            None => return Ok(()),
        }
    }
}
