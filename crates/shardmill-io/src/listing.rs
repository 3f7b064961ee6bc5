//! Expands directories and patterns into files, in natural order: `day_2` before `day_10`.
//!
//! The order depends only on the names, so it is the same on every machine and store.

use std::cmp::Ordering;
use std::ffi::OsStr;
use std::io;
use std::path::Path;

use foldhash::HashSet;
use glob::Pattern;
use shardmill_core::{Error, Result, job};

use crate::location::Location;
use crate::store::DirectoryEntry;

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// Compares names bytewise, except that runs of digits compare by their numeric value.
pub fn compare_naturally(first: &OsStr, second: &OsStr) -> Ordering {
    /// A run of digits sorts among other bytes as `0` does, then by its length and its digits.
    fn get_sort_key(name: &OsStr) -> impl Iterator<Item = (u8, usize, &[u8])> {
        let runs =
            name.as_encoded_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        runs.map(|run| {
            if !run[0].is_ascii_digit() {
                return (run[0], 0, run);
            }
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            (b'0', digits.len(), digits)
        })
    }
    get_sort_key(first).cmp(get_sort_key(second)).then_with(|| first.cmp(second))
}

/// Whether listings skip `name`: hidden files, markers such as `_SUCCESS`, and the `*._COPYING_`
/// files that Hadoop is still writing.
pub fn is_ignored_name(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    matches!(name, [b'_' | b'.', ..]) || name.ends_with(b"._COPYING_")
}

/// Lists every child of `directory`, in natural order.
///
/// # Errors
/// If `directory` cannot be listed.
pub fn list_all_entries(directory: &Location) -> Result<Vec<DirectoryEntry>> {
    job::check_cancelled()?;
    let is_working_directory = directory.as_path().as_os_str().is_empty();
    let directory = if is_working_directory { &Location::new(".") } else { directory };
    let mut entries = directory.list_unsorted()?;
    entries.sort_by(|first, second| compare_naturally(&first.name, &second.name));
    Ok(entries)
}

/// Like [`list_all_entries`], without [ignored names](is_ignored_name).
///
/// # Errors
/// If `directory` cannot be listed.
pub fn list_entries(directory: &Location) -> Result<Vec<DirectoryEntry>> {
    let mut entries = list_all_entries(directory)?;
    entries.retain(|entry| !is_ignored_name(&entry.name));
    Ok(entries)
}

/// Lists the files that `paths` name, keeping the order of `paths`.
///
/// A directory expands to all files under it, and a pattern (`*`, `?`, `[..]`, `**`) to its matches.
/// An expansion has each file once, and omits [ignored names](is_ignored_name) and the files for
/// which `is_excluded` holds.
///
/// # Errors
/// If a pattern is invalid, a directory cannot be listed, or an expansion is empty.
pub fn expand_paths<P: AsRef<Path>>(
    paths: impl IntoIterator<Item = P>,
    is_excluded: impl Fn(&Location) -> bool,
) -> Result<Vec<Location>> {
    let mut files = Vec::new();
    for location in paths.into_iter().map(Location::new) {
        let has_wildcard = location.as_path().to_str().is_some_and(|text| text.contains(WILDCARDS));
        let roots = if location.is_directory() {
            vec![TreeNode { location: location.clone(), is_directory: true, is_link: false }]
        } else if has_wildcard && !location.exists() {
            match_pattern(location.as_path())?
        } else {
            files.push(location);
            continue;
        };
        let mut nodes = Vec::new();
        for root in roots {
            walk_tree(root, &mut Vec::new(), &mut nodes)?;
        }
        nodes.retain(|node| !node.is_directory && !is_excluded(&node.location));
        if nodes.is_empty() {
            let error = io::Error::new(io::ErrorKind::NotFound, "No data files");
            return Err(Error::io(location, error));
        }
        files.extend(remove_aliases(nodes)?);
    }
    Ok(files)
}

#[derive(Clone)]
struct TreeNode {
    location: Location,
    is_directory: bool,
    is_link: bool,
}

fn list_children(directory: &Location) -> Result<Vec<TreeNode>> {
    let create_node = |DirectoryEntry { name, is_directory, is_link }| TreeNode {
        location: directory.join(name),
        is_directory,
        is_link,
    };
    Ok(list_entries(directory)?.into_iter().map(create_node).collect())
}

fn canonicalize_directory(directory: &Path) -> Result<Location> {
    Location::new(if directory.as_os_str().is_empty() { Path::new(".") } else { directory })
        .canonicalize()
}

/// Appends `node` and all nodes under it to `nodes`. `ancestors` holds the canonical locations of
/// the enclosing directories, so that a link to one of them is not followed.
fn walk_tree(
    node: TreeNode,
    ancestors: &mut Vec<Location>,
    nodes: &mut Vec<TreeNode>,
) -> Result<()> {
    if !node.is_directory {
        nodes.push(node);
        return Ok(());
    }
    let canonical = canonicalize_directory(node.location.as_path())?;
    if ancestors.contains(&canonical) {
        return Ok(());
    }
    let children = list_children(&node.location)?;
    nodes.push(node);
    ancestors.push(canonical);
    children.into_iter().try_for_each(|child| walk_tree(child, ancestors, nodes))?;
    ancestors.pop();
    Ok(())
}

/// The files and directories that `pattern` matches, in order, and none inside another.
fn match_pattern(pattern: &Path) -> Result<Vec<TreeNode>> {
    let has_wildcard = |path: &Path| path.to_string_lossy().contains(WILDCARDS);
    // Taken verbatim, since rebuilding it from components would drop a slash from `scheme://`.
    let base = pattern.ancestors().find(|path| !has_wildcard(path)).unwrap_or(Path::new(""));
    let location = Location::new(base);
    let is_directory = base.as_os_str().is_empty() || location.is_directory();
    let mut matches = vec![TreeNode { location, is_directory, is_link: false }];
    let mut components = pattern.iter().skip(base.iter().count()).peekable();
    while let Some(component) = components.next() {
        let text = component.to_string_lossy();
        let name_pattern = Pattern::new(&text).map_err(|error| {
            Error::usage(format!(
                "{pattern:?} is neither a file nor a valid pattern: {}",
                error.msg
            ))
        })?;
        let mut expanded = Vec::new();
        for parent in matches.into_iter().filter(|node| node.is_directory) {
            if text == "**" && components.peek().is_none() {
                // The caller expands a matched directory.
                expanded.push(parent);
            } else if text == "**" {
                walk_tree(parent, &mut Vec::new(), &mut expanded)?;
            } else if text.contains(WILDCARDS) {
                expanded.extend(list_children(&parent.location)?.into_iter().filter(|child| {
                    let name = child.location.as_path().file_name().unwrap_or_default();
                    name_pattern.matches(&name.to_string_lossy())
                }));
            } else {
                let location = parent.location.join(component);
                let is_link = location.resolve_link() != location;
                // A dangling link is kept, so that it is reported and not skipped.
                if is_link || location.exists() {
                    let is_directory = location.is_directory();
                    expanded.push(TreeNode { location, is_directory, is_link });
                }
            }
        }
        matches = expanded;
    }
    matches.sort_by(|first, second| {
        let [first, second] = [first, second].map(|node| node.location.as_path());
        let mut orderings = first.iter().zip(second).map(|(a, b)| compare_naturally(a, b));
        orderings.find(|ordering| ordering.is_ne()).unwrap_or_else(|| first.cmp(second))
    });
    matches.dedup_by(|later, earlier| later.location.as_path().starts_with(&earlier.location));
    Ok(matches)
}

/// Keeps one name for each file, dropping aliases such as `latest -> day=3`.
///
/// Two links to one file outside the listing are both kept: content-addressed caches store equal
/// files that way.
fn remove_aliases(files: Vec<TreeNode>) -> Result<Vec<Location>> {
    // For each file, its location with the links in its directory resolved.
    let mut resolved = Vec::new();
    for siblings in
        files.chunk_by(|a, b| a.location.as_path().parent() == b.location.as_path().parent())
    {
        let parent = siblings[0].location.as_path().parent().unwrap_or(Path::new(""));
        let directory = canonicalize_directory(parent)?;
        let names = siblings.iter().filter_map(|file| file.location.as_path().file_name());
        resolved.extend(names.map(|name| directory.join(name)));
    }
    let listed = HashSet::from_iter(&resolved);
    let mut seen = HashSet::default();
    let mut distinct = Vec::new();
    for (file, resolved) in files.into_iter().zip(&resolved) {
        let is_alias = file.is_link && listed.contains(&file.location.canonicalize()?);
        if !is_alias && seen.insert(resolved) {
            distinct.push(file.location);
        }
    }
    Ok(distinct)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MemoryStore;

    #[test]
    fn digit_runs_sort_by_value() {
        let expected =
            ["a-1", "a01", "a1", "a1.csv", "a2", "a10", "a99999999999999999999999", "ab"];
        let mut names = expected;
        names.reverse();
        names.sort_by(|first, second| compare_naturally(first.as_ref(), second.as_ref()));
        assert_eq!(names, expected);
    }

    #[test]
    fn directories_and_patterns_expand_in_natural_order() {
        let store = MemoryStore::new();
        let names = ["day_2/p9.csv", "day_2/p10.csv", "day_10/p1.csv"];
        let expected = names.map(|name| Location::new(store.insert(name, "")));
        store.insert("day_2/_SUCCESS", "");
        for pattern in ["", "day_*", "*/p*.csv", "**", "**/*.csv"] {
            let files = expand_paths([store.root().join(pattern)], |_| false).unwrap();
            assert_eq!(files, expected, "{pattern}");
        }
    }

    #[test]
    fn each_directory_is_listed_once() {
        let store = MemoryStore::new();
        for index in 0..20 {
            store.insert(format!("day_{}/{index}.csv", index % 2), "");
        }
        assert_eq!(expand_paths([store.root().join("**")], |_| false).unwrap().len(), 20);
        assert_eq!(store.request_counts().listings, 3);
    }
}
