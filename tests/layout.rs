//! The source has the layout that `docs/architecture.md` describes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex_lite::Regex;

/// The code of each module, without its tests and comments, by a path such as `crate::keep::plan`.
type Modules = BTreeMap<String, String>;

fn modules() -> Modules {
    let mut modules = Modules::new();
    read(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("src"),
        "crate",
        &mut modules,
    );
    modules
}

fn read(folder: &Path, module: &str, modules: &mut Modules) {
    let comment = Regex::new(r"(?m)^ *//.*").unwrap();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = match path.file_stem().unwrap().to_str().unwrap() {
            "tests" | "scene" | "simulation" | "main" => continue,
            "mod" => module.to_owned(),
            stem => format!("{module}::{stem}"),
        };
        if path.is_dir() {
            read(&path, &name, modules);
        } else {
            let text = std::fs::read_to_string(path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            modules.insert(name, comment.replace_all(code, "").into_owned());
        }
    }
}

/// The modules that define what `module` imports. A re-export is no import, and is seen through.
fn imports<'a>(module: &str, modules: &'a Modules, homes: &Homes<'a>) -> BTreeSet<&'a str> {
    let re_export = Regex::new(r"pub use [^;]*;").unwrap();
    let code = re_export.replace_all(&modules[module], "");
    let parent = module.rsplit_once("::").unwrap().0;
    let path = Regex::new(r"\b([a-z_0-9]+)((?:::[a-z_0-9]+)*)::(\w+|\{[^}]*\})").unwrap();
    let mut found = BTreeSet::new();
    for path in path.captures_iter(&code) {
        let from = match &path[1] {
            "crate" => format!("crate{}", &path[2]),
            "super" => format!("{parent}{}", &path[2]),
            child => format!("{module}::{child}{}", &path[2]),
        };
        for name in path[3]
            .split(['{', ',', '}'])
            .filter_map(|name| name.split_whitespace().next())
        {
            found.extend(home_of(name, &from, modules, homes).filter(|home| *home != module));
        }
    }
    found
}

/// The modules that define each name.
type Homes<'a> = BTreeMap<&'a str, Vec<&'a str>>;

fn homes(modules: &Modules) -> Homes<'_> {
    let kinds = ["struct", "enum", "trait", "type", "const", "fn"];
    let mut homes = Homes::new();
    for (module, code) in modules {
        let words: Vec<_> = code.split([' ', '\n', '(', '<', ':']).collect();
        for pair in words.windows(2).filter(|pair| kinds.contains(&pair[0])) {
            homes.entry(pair[1]).or_default().push(module);
        }
    }
    homes
}

fn home_of<'a>(name: &str, from: &str, modules: &'a Modules, homes: &Homes<'a>) -> Option<&'a str> {
    let named = if name == "self" {
        from.to_owned()
    } else {
        format!("{from}::{name}")
    };
    if let Some((module, _)) = modules.get_key_value(&named) {
        return Some(module);
    }
    let is_below = |home: &&str| format!("{home}::").starts_with(&format!("{from}::"));
    homes.get(name)?.iter().copied().find(is_below)
}

fn folder(module: &str) -> &str {
    module.split("::").nth(1).unwrap()
}

#[test]
fn imports_point_down_the_list() {
    let may_import = BTreeMap::from([
        ("cli", "operator telemetry k8s azure diagnose keep model"),
        ("operator", "telemetry k8s azure diagnose keep model"),
        ("telemetry", "k8s diagnose keep model"),
        ("k8s", "model"),
        ("azure", "model"),
        ("diagnose", "model"),
        ("keep", "model"),
        ("model", ""),
    ]);
    let named = Regex::new(r"crate::(\w+)").unwrap();
    for (module, code) in &modules() {
        let own = folder(module);
        for other in named.captures_iter(code) {
            let is_allowed = may_import[own].split(' ').any(|it| *it == other[1]);
            assert!(
                is_allowed || other[1] == *own,
                "{module} imports {}",
                &other[1]
            );
        }
    }
}

#[test]
fn no_two_files_import_each_other() {
    let modules = modules();
    let homes = homes(&modules);
    let all: BTreeMap<_, _> = modules
        .keys()
        .map(|module| (module.as_str(), imports(module, &modules, &homes)))
        .collect();
    assert!(all["crate::keep::plan"].contains("crate::keep::assess::facts"));
    let pairs = all
        .iter()
        .flat_map(|(one, others)| others.iter().map(move |other| (one, other)));
    let mutual: Vec<_> = pairs
        .filter(|(one, other)| one < other && all[*other].contains(*one))
        .collect();
    assert!(mutual.is_empty(), "{mutual:#?}");
}

#[test]
fn the_core_does_no_io_and_only_one_folder_names_azure_s_crates() {
    let io = Regex::new(r"\b((kube|k8s_openapi|tokio|reqwest)::|std::(fs|env|net::Tcp))|::now\(")
        .unwrap();
    for (module, code) in &modules() {
        let is_core = ["diagnose", "keep", "model"].contains(&folder(module));
        assert!(
            !is_core || !io.is_match(code),
            "{module} does I/O or reads a clock"
        );
        assert!(
            folder(module) == "azure" || !code.contains("azure_core"),
            "{module} names an Azure crate"
        );
    }
}
