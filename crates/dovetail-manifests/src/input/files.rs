//! Objects from files, folders and standard input.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::text;
use crate::diagnostic::{Diagnostics, Origin, Problem};
use crate::parse::{self, Source, Visitor};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Visits each object in the paths. A path given twice, by any name, is read once.
pub fn visit(paths: &[impl AsRef<Path>], diagnostics: &mut Diagnostics, visit: &mut Visitor<'_>) {
    let mut walk = Walk { diagnostics, visit, seen: HashSet::new(), objects: 0 };
    paths.iter().for_each(|path| walk.path(path.as_ref(), false));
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
    seen: HashSet<PathBuf>,
    objects: usize,
}

impl Walk<'_> {
    fn path(&mut self, path: &Path, is_from_folder: bool) {
        // This also ends a loop of symbolic links.
        if !self.seen.insert(fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())) {
            return;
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
        let text = &text::read_path(path)?;
        let source = Source { name: name_of(path), text, is_from_folder };
        parse::read(source, self.diagnostics, &mut |object, diagnostics| {
            self.objects += 1;
            (self.visit)(object, diagnostics);
        });
        Ok(())
    }
}
