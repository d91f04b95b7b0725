//! The crate's modules form layers, and none imports one from its own layer or a higher one.

#![cfg(test)]

use std::fs;
use std::path::{Path, PathBuf};

/// Lowest first.
const LAYERS: &[&[&str]] = &[
    &["annotations", "config"],
    &["backoff", "cluster"],
    &["fit", "nodeclaim", "pricing"],
    &["provisioning", "steering"],
    &["buffers", "nodepool"],
    &["disruption"],
    &["planner"],
];

fn layer(module: &str) -> usize {
    let found = LAYERS.iter().position(|layer| layer.contains(&module));
    found.unwrap_or_else(|| panic!("module {module:?} is in no layer"))
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path];
    }
    fs::read_dir(path).unwrap().flat_map(|entry| files(entry.unwrap().path())).collect()
}

/// The top-level modules that a file names, outside its comments.
fn imports(source: &str) -> impl Iterator<Item = &str> {
    let code = source.lines().filter(|line| !line.trim_start().starts_with("//"));
    code.flat_map(|line| line.split("crate::").skip(1))
        .filter_map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_').next())
}

#[test]
fn modules_import_only_lower_layers() {
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if matches!(module, "lib" | "fixtures") {
            continue;
        }
        for file in files(path.clone()) {
            let source = fs::read_to_string(&file).unwrap();
            for import in imports(&source).filter(|&it| it != module && it != "fixtures") {
                assert!(layer(import) < layer(module), "{} imports {import}", file.display());
            }
        }
    }
}
