//! Objects from files, folders and standard input.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::render::Package;
use super::text;
use crate::Caveat;
use crate::diagnostic::{Diagnostics, Origin, Problem};
use crate::parse::{self, Source, Visitor};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// Of the packages in a folder that has several.
const MAX_NAMED: usize = 8;

/// What the objects are read for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Kustomizations and charts are rendered, and fields that no plan reads may be left out.
    Planning,
    /// Files are taken as they are.
    Rewriting,
}

/// Visits each object in the paths. A path given twice, by any name, is read once.
pub fn visit(
    paths: &[impl AsRef<Path>],
    purpose: Purpose,
    diagnostics: &mut Diagnostics,
    visit: &mut Visitor<'_>,
) {
    let (seen, found) = Default::default();
    let mut walk = Walk { diagnostics, visit, purpose, found, seen, objects: 0 };
    for path in paths.iter().map(AsRef::as_ref) {
        walk.path(path, false);
        walk.render_found(path);
    }
    if walk.objects == 0 && diagnostics.errors() == 0 {
        let names: Vec<_> = paths.iter().map(|path| name_of(path.as_ref())).collect();
        let problem = Problem::new("no Kubernetes objects were found");
        diagnostics.error(&Origin::file(&names.join(", ").into()), problem);
    }
}

fn name_of(path: &Path) -> Arc<str> {
    if path == "-" { "<stdin>".into() } else { path.to_string_lossy().into() }
}

struct Walk<'a> {
    diagnostics: &'a mut Diagnostics,
    visit: &'a mut Visitor<'a>,
    purpose: Purpose,
    /// The packages under the path that is being read.
    found: Vec<Package>,
    seen: HashSet<PathBuf>,
    objects: usize,
}

impl Walk<'_> {
    fn path(&mut self, path: &Path, is_from_folder: bool) {
        // This also ends a loop of symbolic links.
        if !self.seen.insert(fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())) {
            return;
        }
        if self.purpose == Purpose::Planning && path != "-" {
            if let Some(package) = Package::at(path) {
                return self.found.push(package);
            }
            // A shell's wildcard would also have named the files that it lists.
            if let Some(package) = Package::marked_by(path) {
                let problem = package.problem("must be rendered, so give its folder");
                return self.diagnostics.error(&Origin::file(&name_of(path)), problem);
            }
        }
        let outcome = if path != "-" && path.is_dir() {
            self.folder(path)
        } else {
            self.file(path, is_from_folder)
        };
        if let Err(error) = outcome {
            self.diagnostics.error(&Origin::file(&name_of(path)), text::unreadable(&error));
        }
    }

    /// Several packages under one path are often versions of one thing, such as a base and its
    /// overlays, and only the user knows which to take.
    fn render_found(&mut self, path: &Path) {
        let outcome = match &std::mem::take(&mut self.found)[..] {
            [] => Ok(()),
            [only] => self.render(only),
            all @ [first, ..] => {
                let named = all.iter().take(MAX_NAMED).map(|it| it.folder.display().to_string());
                let more = (all.len() > MAX_NAMED).then(|| "...".to_owned());
                let named = named.chain(more).collect::<Vec<_>>().join(", ");
                let message = format!("holds {} kustomizations or charts: {named}", all.len());
                Err(Problem::new(message).hint(format!(
                    "give those that you install with -f, or pipe `{}` to `-f -`",
                    first.command()
                )))
            }
        };
        if let Err(problem) = outcome {
            self.diagnostics.error(&Origin::file(&name_of(path)), problem);
        }
    }

    fn render(&mut self, package: &Package) -> Result<(), Problem> {
        let text = &mut text::decode(io::Cursor::new(package.render()?));
        package.caveat().into_iter().for_each(|caveat| self.diagnostics.note(caveat));
        let name = format!("<{}>", package.command()).into();
        let source = Source { name, text, is_from_folder: false, skips_bulk: true };
        self.read(source).map_err(|error| text::unreadable(&error))
    }

    fn folder(&mut self, folder: &Path) -> io::Result<()> {
        let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
        entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        entries.sort_by_key(fs::DirEntry::file_name);
        for path in entries.iter().map(fs::DirEntry::path) {
            let extension = path.extension().unwrap_or_default();
            if path.is_dir() || EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
            {
                self.path(&path, true);
            }
        }
        Ok(())
    }

    fn file(&mut self, path: &Path, is_from_folder: bool) -> io::Result<()> {
        let (name, skips_bulk) = (name_of(path), self.purpose == Purpose::Planning);
        self.read(Source { name, text: &mut text::open(path)?, is_from_folder, skips_bulk })
    }

    fn read(&mut self, source: Source<'_>) -> io::Result<()> {
        let (name, is_asked_for) = (source.name.clone(), !source.is_from_folder);
        let before = (self.objects, self.diagnostics.errors());
        parse::read(source, self.diagnostics, &mut |object, diagnostics| {
            self.objects += 1;
            (self.visit)(object, diagnostics);
        })?;
        if is_asked_for && before == (self.objects, self.diagnostics.errors()) {
            let caveat = Caveat::not_counted("an input holds no objects")
                .with_hint("check that the command which wrote it did not fail");
            self.diagnostics.note_at(&Origin::file(&name), caveat.about([name.to_string()]));
        }
        Ok(())
    }
}
